// The part of CUDA that simjob needs: which devices it sees, and allocation.
#include "cuda.h"
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

struct device {
	const struct gpu *gpu;
	int instance;
};

static struct machine m;
static int held[4096], holding;

static void load(void) {
	const char *dir = getenv("GPUSIM");
	if (!dir) fail("GPUSIM", "not set");
	machine_load(&m, dir);
}

static _Noreturn void cuda_error(const char *text) {
	fprintf(stderr, "simjob: CUDA error: %s\n", text);
	_exit(1);
}

// by_number leaves lost cards out, and without PCI_BUS_ID puts fast ones first.
static struct device by_number(int number) {
	const char *order = getenv("CUDA_DEVICE_ORDER");
	bool by_bus = order && is(order, "PCI_BUS_ID");
	for (const struct gpu *g = m.gpu; g < m.gpu + m.gpus; g++) {
		int ahead = 0;
		for (const struct gpu *o = m.gpu; o < m.gpu + m.gpus; o++)
			if (!is(o->fault, "lost")) ahead += by_bus || o->speed == g->speed ? o->bus < g->bus : o->speed > g->speed;
		if (ahead == number && !is(g->fault, "lost")) return (struct device){g, g->instances > 0};
	}
	return (struct device){0};
}

static struct device by_uuid(const char *uuid) {
	for (const struct gpu *g = m.gpu; g < m.gpu + m.gpus; g++) {
		if (!strncmp(g->uuid, uuid, strlen(uuid))) return (struct device){g, g->instances > 0};
		for (int i = 0; i < g->instances; i++)
			if (is(g->instance[i].uuid, uuid)) return (struct device){g, i + 1};
	}
	return (struct device){0};
}

static struct device visible(int device) {
	const char *list = getenv("CUDA_VISIBLE_DEVICES");
	if (!list) return by_number(device);
	char *rest = strdupa(list), *entry = NULL;
	for (int i = 0; i <= device; i++) entry = strsep(&rest, ",");
	if (!entry || !*entry) return (struct device){0};
	return *entry >= '0' && *entry <= '9' ? by_number(atoi(entry)) : by_uuid(entry);
}

static void *report_id_and_stay(void *id) {
	__atomic_store_n((unsigned *)id, syscall(SYS_gettid), __ATOMIC_RELEASE);
	for (;;) pause();
	return NULL;
}

// host_pid is for a container that has the host's /proc at /host/proc.
static unsigned host_pid(void) {
	char number[16] = "";
	return readlink("/host/proc/self", number, sizeof number - 1) > 0 ? atoi(number) : getpid();
}

// client_id is what the driver records. Some take the ID of the thread that
// opened the device, which need not be the main one.
static unsigned client_id(void) {
	static unsigned thread_id;
	static pid_t process;
	if (!is(m.pids, "threads")) return host_pid();
	if (process == getpid()) return thread_id;
	process = getpid();
	thread_id = 0;
	sigset_t all, old;
	pthread_t thread;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	if (pthread_create(&thread, NULL, report_id_and_stay, &thread_id)) cuda_error("cannot start a thread");
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	while (!__atomic_load_n(&thread_id, __ATOMIC_ACQUIRE)) usleep(100);
	return thread_id;
}

static void take(struct device d, enum kind kind, long mib) {
	if (!d.gpu) cuda_error("no CUDA-capable device is detected");
	if (is(d.gpu->fault, "ecc")) ecc_strike(&m, d.gpu);
	if (is(d.gpu->fault, "ecc") || is(d.gpu->fault, "ecc-uncounted")) cuda_error("uncorrectable ECC error encountered");
	long total = d.instance ? d.gpu->instance[d.instance - 1].total : d.gpu->total - d.gpu->reserved;
	if (kind != BUSY && memory_used(&m, d.gpu, d.instance) + mib > total) {
		struct use uses[16];
		for (int i = memory_uses(&m, d.gpu, uses, 16) - 1; i >= 0; i--)
			fprintf(stderr, "simjob: %ld MiB is charged to process %u\n", uses[i].mib, uses[i].pid);
		cuda_error("out of memory");
	}
	held[holding++] = memory_take(&m, d.gpu, (struct use){.pid = client_id(), .kind = kind, .instance = d.instance, .mib = mib});
}

void cuda_alloc(int device, enum kind kind, long mib) {
	load();
	take(visible(device), kind, mib);
}

void cuda_alloc_on(int index, enum kind kind, long mib) {
	load();
	take((struct device){index < m.gpus ? &m.gpu[index] : NULL, 0}, kind, mib);
}

void cuda_free(void) {
	if (holding) close(held[--holding]);
}
