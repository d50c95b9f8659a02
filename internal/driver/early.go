package driver

/*
#cgo LDFLAGS: -ldl
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pthread_t thread;
static int started;

// NVML counts its initialisations, so go-nvml's own then finds the work done.
// It is also the one that reports a failure.
static void *initialise(void *unused) {
	void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_GLOBAL);
	int (*init)(void) = library ? dlsym(library, "nvmlInit_v2") : NULL;
	if (init) init();
	return unused;
}

// A stuck probe must hold no pipe of the caller's. This has to
// come first, since NVML's own descriptors look like inherited ones.
static void close_inherited(int socket) {
	DIR *dir = opendir("/proc/self/fd");
	for (struct dirent *entry; dir && (entry = readdir(dir));) {
		int fd = atoi(entry->d_name);
		if (fd > 2 && fd != socket && fd != dirfd(dir)) close(fd);
	}
	if (dir) closedir(dir);
}

// The driver starts up beside the Go runtime, and not after it.
__attribute__((constructor)) static void start_early(int argc, char **argv) {
	if (argc != 2 || strcmp(argv[0], "nvml-probe") != 0) return;
	close_inherited(atoi(argv[1]));
	started = pthread_create(&thread, NULL, initialise, NULL) == 0;
}

static void await_early_start(void) {
	if (started) pthread_join(thread, NULL);
}
*/
import "C"

func awaitEarlyStart() { C.await_early_start() }
