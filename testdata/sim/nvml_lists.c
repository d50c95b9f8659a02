// The library's lists of processes.
#include "nvml.h"
#include <errno.h>
#include <string.h>
#include <unistd.h>

static struct use uses[4096];

struct entry {
	unsigned pid;
	unsigned long long memory;
	unsigned gpu_instance, compute_instance;
	unsigned long long protected_memory;
};

// shown applies what the caller's PID namespace and the driver's age hide.
bool shown(struct use *u) {
	if (u->fixed) return !is(m.pids, "container") && !is(m.pids, "container-no-memory");
	if (is(m.dead_pids, "hidden") && getpgid(u->pid) < 0 && errno == ESRCH) return false;
	if (is(m.pids, "host")) u->pid = u->pid % 1000000 + 3000000;
	if (is(m.pids, "sandbox")) u->pid = 1;
	if (is(m.pids, "container-no-memory")) u->mib = 0;
	return true;
}

static int list(handle h, enum kind kind, unsigned *count, char *out, size_t entry_size) {
	DEVICE_CALL(h);
	if (g->instances && !mig) return NO_PERMISSION;
	if (is(g->fault, "no-list")) return NOT_SUPPORTED;
	if (is(g->fault, "bad-count")) return *count = 0, INSUFFICIENT_SIZE;
	static struct entry found[MAX_LISTED];
	struct instance ids = mig ? g->instance[mig - 1] : (struct instance){.gpu_instance = -1, .compute_instance = -1};
	unsigned n = 0;
	int total = is(g->fault, "empty-list") ? 0 : memory_uses(&m, g, uses, 4096);
	for (struct use *u = uses; u < uses + total && n < MAX_LISTED; u++) {
		if (u->kind == BUSY || !(u->kind & kind) || u->instance != mig || !shown(u)) continue;
		unsigned at = 0;
		while (at < n && found[at].pid != u->pid) at++;
		if (at == n) found[n++] = (struct entry){.pid = u->pid, .gpu_instance = ids.gpu_instance, .compute_instance = ids.compute_instance};
		found[at].memory = is(g->memory, "no-process-figures") ? UINT64_MAX : found[at].memory + (u->mib << 20);
	}
	unsigned room = *count;
	*count = n;
	if (n > room) return INSUFFICIENT_SIZE;
	for (unsigned i = 0; i < n; i++) memcpy(out + i * entry_size, &found[i], entry_size);
	return SUCCESS;
}

#define LISTS(version, size)                                                                                      \
	API int nvmlDeviceGetComputeRunningProcesses##version(handle h, unsigned *n, char *out) { return list(h, COMPUTE, n, out, size); }   \
	API int nvmlDeviceGetGraphicsRunningProcesses##version(handle h, unsigned *n, char *out) { return list(h, GRAPHICS, n, out, size); } \
	API int nvmlDeviceGetMPSComputeRunningProcesses##version(handle h, unsigned *n, char *out) { return list(h, MPS, n, out, size); }

LISTS(, 16)

#ifndef OLD
LISTS(_v2, 24)
#ifdef WIDE_ENTRIES
LISTS(_v3, 32)
#else
LISTS(_v3, 24)
UNSUPPORTED(RunningProcessDetailList)
#endif
#endif
