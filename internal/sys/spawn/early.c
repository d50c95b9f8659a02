// What has to happen before the Go runtime starts.
#define _GNU_SOURCE
#include "spawn.h"
#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

struct inherited gpurun_inherited;
char **gpurun_arguments;
struct helper gpurun_early_probe;

// The Go runtime replaces ignored signals with handlers, changes the mask,
// raises the descriptor limit and opens closed standard descriptors.
static void record_inherited(void) {
	sigset_t mask;
	struct rlimit files;
	sigprocmask(SIG_BLOCK, NULL, &mask);
	for (int sig = 1; sig <= 64; sig++) {
		struct sigaction action;
		if (sigaction(sig, NULL, &action) == 0 && action.sa_handler == SIG_IGN) gpurun_inherited.ignored |= 1ULL << (sig - 1);
		if (sigismember(&mask, sig) == 1) gpurun_inherited.blocked |= 1ULL << (sig - 1);
	}
	getrlimit(RLIMIT_NOFILE, &files);
	gpurun_inherited.open_files = files.rlim_cur;
	for (int fd = 0; fd <= 2; fd++)
		if (fcntl(fd, F_GETFD) < 0) gpurun_inherited.closed |= 1 << fd;
}

// A stuck probe must hold no pipe of the caller's. This has to come first, since
// the runtime's and NVML's descriptors look like inherited ones.
static void close_inherited(int socket) {
	DIR *dir = opendir("/proc/self/fd");
	if (!dir) return;
	for (struct dirent *entry; (entry = readdir(dir));) {
		int fd = atoi(entry->d_name);
		if (fd > 2 && fd != socket && fd != dirfd(dir)) close(fd);
	}
	closedir(dir);
}

void gpurun_start_early_probe(void) {
	// The socket would take the place of a closed standard descriptor.
	if (gpurun_inherited.closed) return;
	gpurun_early_probe = gpurun_spawn_helper("nvml-probe", 1);
	if (gpurun_early_probe.pid <= 0) return;
	// Leave the core to the probe until it says that the driver is starting.
	const int longest_ms = 5;
	poll(&(struct pollfd){.fd = gpurun_early_probe.socket, .events = POLLIN}, 1, longest_ms);
}

static pthread_t early_thread;
static int has_early_thread;

void gpurun_start_early_thread(void *(*work)(void *)) {
	has_early_thread = pthread_create(&early_thread, NULL, work, NULL) == 0;
}

void gpurun_await_early_thread(void) {
	if (has_early_thread) pthread_join(early_thread, NULL);
	has_early_thread = 0;
}

// In package headstart, which only gpurun's own main links.
__attribute__((weak)) void gpurun_head_start(int argc, char **argv);

// This is the program's only constructor, but for the one that a relay never leaves.
__attribute__((constructor)) static void before_runtime(int argc, char **argv) {
	gpurun_arguments = argv;
	record_inherited();
	static const char *const detached[] = {"nvml-probe", "job-notifier", "job-container"};
	for (size_t i = 0; argc == 2 && i < sizeof detached / sizeof *detached; i++)
		if (strcmp(argv[0], detached[i]) == 0) close_inherited(atoi(argv[1]));
	if (gpurun_head_start) gpurun_head_start(argc, argv);
}
