#include <dlfcn.h>
#include <malloc.h>
#include <sched.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

// In package spawn. They are weak because cgo first links each package alone.
__attribute__((weak)) void gpurun_start_early_probe(void);
__attribute__((weak)) void gpurun_start_early_thread(void *(*work)(void *));

// NVML counts its initialisations, so go-nvml's own then finds the work done.
// That is also the one that reports a failure.
static int (*nvml_init)(void);

static void *initialise(void *unused) {
	nvml_init();
	return unused;
}

// On one core, starting a Go runtime would hold up the driver's start, which is
// mostly a wait. So the probe lets its thread go first, and gpurun waits for a byte
// from it. That is a blank, which JSON ignores.
static void start_driver(int socket) {
	void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_GLOBAL);
	if (library) nvml_init = dlsym(library, "nvmlInit_v2");
	if (nvml_init) gpurun_start_early_thread(initialise);
	sched_yield();
	send(socket, " ", 1, MSG_NOSIGNAL);
}

// This is only a guess. A wrong one costs a little time.
static bool needs_driver(int argc, char **argv) {
	static const char *const without[] = {
		"-h", "--help", "--help-all", "--version", "help",
		"await", "cancel", "completion", "history", "jobs", "logs", "promote", "requeue", "slurm", "update",
	};
	for (size_t i = 0; i < sizeof without / sizeof *without; i++)
		if (strcmp(argv[1], without[i]) == 0) return false;
	for (int i = 2; i < argc && strcmp(argv[1], "status") == 0; i++)
		if (strncmp(argv[i], "--hosts", strlen("--hosts")) == 0) return false;
	// Of the two processes of a detached launch, the second reads the driver.
	// Neither a sweep's first process nor its feeder does.
	for (int i = 1; i < argc; i++) {
		if (strcmp(argv[i], "--detach") == 0) return getenv("GPURUN_DETACHED") != NULL;
		if (strcmp(argv[i], "--slurm") == 0) return false;
		if (strncmp(argv[i], "--each", strlen("--each")) == 0) return false;
	}
	return true;
}

// Package spawn's constructor calls this, in gpurun and in each helper.
void gpurun_head_start(int argc, char **argv) {
	// glibc would reserve 64 MiB of address space for each thread, which takes time
	// and breaks `ulimit -v`. The job does not inherit this.
	mallopt(M_ARENA_MAX, 1);
	if (argc < 2 || strncmp(argv[0], "job-", strlen("job-")) == 0) return;
	if (strcmp(argv[0], "nvml-probe") == 0) start_driver(atoi(argv[1]));
	else if (needs_driver(argc, argv)) gpurun_start_early_probe();
}
