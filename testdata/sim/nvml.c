// A stand-in for libnvidia-ml.so.1. It reads the file "machine" in the
// directory that it was loaded from, and again whenever that file changes.
//
// -DOLD exports only what library 418 had. -DWIDE_ENTRIES imitates the 535
// releases whose _v3 process entries were 32 bytes long. -DSTUB imitates the CUDA
// toolkit's stub, which is only for linking.
#include "nvml.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <libgen.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#ifndef STUB
#define STUB 0
#endif

struct machine m;
static char dir[1000];
static bool ready;
static int *volatile nowhere;
// Calls take turns, as behind the real driver's lock, so threads gain nothing.
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

static void spend(long us) {
	if (!us) return;
	struct timespec left = {us / 1000000, us % 1000000 * 1000};
	prctl(PR_SET_TIMERSLACK, 1);
	while (nanosleep(&left, &left) != 0) {}
}

static void refresh(void) {
	static struct stat loaded;
	char path[1100];
	struct stat now;
	snprintf(path, sizeof path, "%s/machine", dir);
	if (stat(path, &now) != 0) return;
	if (now.st_ino == loaded.st_ino && !memcmp(&now.st_ctim, &loaded.st_ctim, sizeof now.st_ctim)) return;
	loaded = now;
	machine_load(&m, dir);
}

// tell appends to a file, if a test has made it.
void tell(const char *name, const char *text) {
	char path[1100];
	snprintf(path, sizeof path, "%s/%s", dir, name);
	int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
	if (fd < 0) return;
	if (write(fd, text, strlen(text)) < 0) fail("cannot write", path);
	close(fd);
}

// misbehave hangs for as long as the machine file says so, or ends the process.
static void misbehave(const char *fault) {
	for (int i = 0; is(fault, "hang") && i < 30000; i++) {
		pthread_mutex_unlock(&turn);
		spend(20000);
		pthread_mutex_lock(&turn);
		refresh();
	}
	if (is(fault, "crash")) *nowhere = 0;
	if (is(fault, "exit")) _exit(127);
}

int begin(void) {
	pthread_mutex_lock(&turn);
	if (!ready) return UNINITIALIZED;
	refresh();
	tell("calls", ".");
	spend(m.call_us);
	misbehave(m.init);
	return is(m.init, "unknown") ? UNKNOWN : SUCCESS;
}

void end(int *status) {
	(void)status;
	pthread_mutex_unlock(&turn);
}

int check(handle h) {
	if (h < 8 || h / 8 > (handle)m.gpus || (int)(h % 8) > m.gpu[h / 8 - 1].instances) return INVALID_ARGUMENT;
	const char *fault = m.gpu[h / 8 - 1].fault;
	misbehave(fault);
	if (is(fault, "lost")) return GPU_IS_LOST;
	if (is(fault, "unknown")) return UNKNOWN;
	return is(fault, "no-permission") ? NO_PERMISSION : SUCCESS;
}

static int put_text(char *to, unsigned room, const char *text) {
	if (strlen(text) >= room) return INSUFFICIENT_SIZE;
	strcpy(to, text);
	return SUCCESS;
}

API int nvmlInit_v2(void) {
	int status __attribute__((cleanup(end))) = pthread_mutex_lock(&turn);
	if (ready) return SUCCESS;
	if (STUB) return DRIVER_NOT_LOADED;
	Dl_info self;
	char path[1100];
	dladdr(&m, &self);
	snprintf(path, sizeof path, "%s", self.dli_fname);
	snprintf(dir, sizeof dir, "%s", dirname(path));
	refresh();
	tell("calls", "i");
	spend(m.start_us);
	misbehave(m.init);
	if (is(m.init, "not-loaded")) return DRIVER_NOT_LOADED;
	if (is(m.init, "mismatch")) return VERSION_MISMATCH;
	if (is(m.init, "no-permission")) return NO_PERMISSION;
	if (is(m.init, "blocked")) return OPERATING_SYSTEM;
	if (is(m.init, "unknown")) return UNKNOWN;
	// Library 550 opens its control device without O_CLOEXEC.
	snprintf(path, sizeof path, "%s/dev/nvidiactl", dir);
	open(path, O_RDONLY | O_CREAT, 0666);
	ready = true;
	return SUCCESS;
}

API int nvmlInitWithFlags(unsigned flags) { return (void)flags, nvmlInit_v2(); }
API int nvmlShutdown(void) { return ready ? SUCCESS : UNINITIALIZED; }

API const char *nvmlErrorString(int code) {
	if (STUB) return "\n!!!!!!!!\nWARNING:\n\nThis libnvidia-ml.so is a stub library, for building only.\n!!!!!!!!\n";
	return code ? "Simulated Error" : "Success";
}

API int nvmlSystemGetDriverVersion(char *to, unsigned room) {
	CALL;
	return put_text(to, room, m.driver);
}

API int nvmlDeviceGetCount_v2(unsigned *count) {
	CALL;
	*count = m.gpus;
	return SUCCESS;
}

API int nvmlDeviceGetHandleByIndex_v2(unsigned index, handle *h) {
	DEVICE_CALL(((handle)index + 1) * 8);
	*h = (index + 1) * 8;
	return SUCCESS;
}

API int nvmlDeviceGetIndex(handle h, unsigned *index) {
	DEVICE_CALL(h);
	*index = g - m.gpu;
	return SUCCESS;
}

API int nvmlDeviceGetMinorNumber(handle h, unsigned *minor) {
	DEVICE_CALL(h);
	*minor = g->minor;
	return SUCCESS;
}

API int nvmlDeviceGetUUID(handle h, char *to, unsigned room) {
	DEVICE_CALL(h);
	return put_text(to, room, mig ? g->instance[mig - 1].uuid : g->uuid);
}

API int nvmlDeviceGetName(handle h, char *to, unsigned room) {
	DEVICE_CALL(h);
	char name[2 * WORD + 8];
	snprintf(name, sizeof name, mig ? "%s MIG %s" : "%s", g->name, mig ? g->instance[mig - 1].profile : "");
	return put_text(to, room, name);
}

struct pci {
	char legacy_id[16];
	unsigned domain, bus, device, device_id, subsystem_id;
	char id[32];
};

API int nvmlDeviceGetPciInfo_v3(handle h, struct pci *pci) {
	DEVICE_CALL(h);
	if (strstr(g->name, "nvgpu")) return NOT_SUPPORTED;
	*pci = (struct pci){.bus = g->bus, .device_id = 0x10de};
	// As on real cards, the name goes with the IDs.
	for (const char *c = g->name; *c; c++) pci->subsystem_id = pci->subsystem_id * 31 + *c;
	snprintf(pci->legacy_id, sizeof pci->legacy_id, "0000:%02X:00.0", pci->bus & 255);
	snprintf(pci->id, sizeof pci->id, "00000000:%02X:00.0", pci->bus & 255);
	return SUCCESS;
}

API int nvmlDeviceGetComputeMode(handle h, int *mode) {
	DEVICE_CALL(h);
	*mode = is(g->mode, "prohibited") ? 2 : is(g->mode, "exclusive") ? 3 : 0;
	return SUCCESS;
}

API int nvmlDeviceGetPersistenceMode(handle h, int *on) {
	DEVICE_CALL(h);
	*on = 1;
	return SUCCESS;
}

struct field {
	unsigned id, scope;
	long long time, latency;
	unsigned type, status;
	unsigned long long value;
};

API int nvmlDeviceGetFieldValues(handle h, int count, struct field *fields) {
	DEVICE_CALL(h);
	for (struct field *f = fields; f < fields + count; f++) {
		bool recovery_action = f->id == 230 && atoi(m.driver) >= 565;
		bool uncorrected_errors = f->id == 4 && !is(g->fault, "ecc-uncounted");
		f->status = recovery_action || uncorrected_errors ? SUCCESS : NOT_SUPPORTED;
		f->type = uncorrected_errors ? 3 : 1; // of 64 bits, or 32
		f->value = 0;
		if (recovery_action) f->value = is(g->fault, "reset") ? 1 : g->recovery;
		if (uncorrected_errors) f->value = ecc_errors(&m, g);
	}
	return SUCCESS;
}

struct memory_v2 {
	unsigned version;
	unsigned long long total, reserved, free, used;
};

static int read_memory(const struct gpu *g, int mig, struct memory_v2 *out) {
	if (is(g->memory, "unified")) return NOT_SUPPORTED;
	if (is(g->memory, "denied") || (g->instances && !mig)) return NO_PERMISSION;
	long total = mig ? g->instance[mig - 1].total : g->total, reserved = mig ? 0 : g->reserved;
	long used = memory_used(&m, g, mig);
	if (used > total - reserved) used = total - reserved;
	out->total = total << 20;
	out->reserved = reserved << 20;
	out->used = used << 20;
	out->free = (total - reserved - used) << 20;
	if (is(g->memory, "all-ones")) out->total = out->used = out->free = UINT64_MAX;
	return SUCCESS;
}

// In version 1, "used" includes the driver's reservation.
API int nvmlDeviceGetMemoryInfo(handle h, unsigned long long total_free_used[3]) {
	DEVICE_CALL(h);
	struct memory_v2 v2;
	if ((status = read_memory(g, mig, &v2))) return status;
	total_free_used[0] = v2.total;
	total_free_used[1] = v2.free;
	total_free_used[2] = v2.used + v2.reserved;
	return SUCCESS;
}

API int nvmlDeviceGetTopologyCommonAncestor(handle h, handle other, int *level) {
	DEVICE_CALL(h);
	if ((status = check(other))) return status;
	tell("calls", "t");
	const struct gpu *peer = &m.gpu[other / 8 - 1];
	*level = g->numa != peer->numa ? 50 : g->pcie_switch && g->pcie_switch == peer->pcie_switch ? 10 : 30;
	return SUCCESS;
}

API int nvmlDeviceGetP2PStatus(handle h, handle other, int capability, int *answer) {
	DEVICE_CALL(h);
	if ((status = check(other))) return status;
	tell("calls", "t");
	*answer = capability == 2 && g->island && g->island == m.gpu[other / 8 - 1].island ? 0 : 5;
	return SUCCESS;
}

// Monitors ask for these; no simulated card has the sensors.
UNSUPPORTED(Temperature)
UNSUPPORTED(FanSpeed)
UNSUPPORTED(PowerUsage)
UNSUPPORTED(EnforcedPowerLimit)

#ifndef OLD
UNSUPPORTED(ConfComputeMemSizeInfo)

API int nvmlDeviceGetMemoryInfo_v2(handle h, struct memory_v2 *out) {
	DEVICE_CALL(h);
	return out->version == 0x02000028 ? read_memory(g, mig, out) : ARGUMENT_VERSION_MISMATCH;
}

API int nvmlDeviceGetNumaNodeId(handle h, unsigned *node) {
	DEVICE_CALL(h);
	*node = 1 + (g - m.gpu);
	return is(g->memory, "numa") && !mig ? SUCCESS : NOT_SUPPORTED;
}

API int nvmlDeviceGetMigMode(handle h, unsigned *current, unsigned *pending) {
	DEVICE_CALL(h);
	if (!g->instances) return NOT_SUPPORTED;
	*current = *pending = 1;
	return SUCCESS;
}

API int nvmlDeviceGetMaxMigDeviceCount(handle h, unsigned *count) {
	DEVICE_CALL(h);
	*count = g->instances ? MAX_MIG : 0;
	return SUCCESS;
}

// Real cards have gaps among their instance slots, so slot 1 is filled last.
API int nvmlDeviceGetMigDeviceHandleByIndex(handle h, unsigned slot, handle *out) {
	DEVICE_CALL(h);
	int instance = g->instances == MAX_MIG || slot == 0 ? slot + 1 : slot == 1 ? 0 : slot;
	if (instance < 1 || instance > g->instances) return NOT_FOUND;
	*out = h + instance;
	return SUCCESS;
}

API int nvmlDeviceGetGpuInstanceId(handle h, unsigned *id) {
	DEVICE_CALL(h);
	*id = mig ? g->instance[mig - 1].gpu_instance : 0;
	return mig ? SUCCESS : NOT_SUPPORTED;
}

API int nvmlDeviceGetComputeInstanceId(handle h, unsigned *id) {
	DEVICE_CALL(h);
	*id = mig ? g->instance[mig - 1].compute_instance : 0;
	return mig ? SUCCESS : NOT_SUPPORTED;
}
#endif
