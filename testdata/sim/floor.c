// The least that a launcher can do, as a yardstick for benchmarks: read each
// GPU's memory and processes, run the command on the freest, and read again.
#include <dlfcn.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

extern char **environ;

static int (*get_memory)(void *, unsigned long long *);
static int (*get_processes)(void *, unsigned *, void *);

static unsigned freest(void **gpus, unsigned count) {
	unsigned long long memory[3], most = 0, entries[3 * 256];
	unsigned best = 0;
	for (unsigned i = 0; i < count; i++) {
		unsigned room = 256;
		if (get_memory(gpus[i], memory) || get_processes(gpus[i], &room, entries)) exit(1);
		if (memory[1] > most) most = memory[1], best = i;
	}
	return best;
}

int main(int argc, char **argv) {
	void *lib = dlopen("libnvidia-ml.so.1", RTLD_LAZY), *gpus[64];
	if (!lib || argc < 2) return 1;
	int (*init)(void) = dlsym(lib, "nvmlInit_v2");
	int (*get_count)(unsigned *) = dlsym(lib, "nvmlDeviceGetCount_v2");
	int (*get_handle)(unsigned, void **) = dlsym(lib, "nvmlDeviceGetHandleByIndex_v2");
	get_memory = dlsym(lib, "nvmlDeviceGetMemoryInfo");
	get_processes = dlsym(lib, "nvmlDeviceGetComputeRunningProcesses_v3");

	unsigned count;
	if (init() || get_count(&count)) return 1;
	for (unsigned i = 0; i < count; i++) get_handle(i, &gpus[i]);
	char index[16];
	snprintf(index, sizeof index, "%u", freest(gpus, count));
	setenv("CUDA_VISIBLE_DEVICES", index, 1);

	pid_t job;
	int status;
	if (posix_spawnp(&job, argv[1], NULL, NULL, argv + 1, environ) || waitpid(job, &status, 0) < 0) return 1;
	freest(gpus, count);
	return status != 0;
}
