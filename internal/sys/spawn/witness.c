#define _GNU_SOURCE
#include "spawn.h"
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

// Older headers lack it. The number is the same on every architecture.
#ifndef SYS_close_range
#define SYS_close_range 436
#endif

static const char name[] = "job-witness";

// A kill by name that reached the witness too would pass for one to the group.
static void take_name(void) {
	prctl(PR_SET_NAME, name);
	char **argv = gpurun_arguments;
	if (!argv || !argv[0]) return;
	size_t room = strlen(argv[0]);
	for (char **arg = argv; *arg; arg++) memset(*arg, 0, strlen(*arg));
	if (room >= strlen(name)) strcpy(argv[0], name);
}

// A descriptor left open here would keep a pipe from ending, or a lock from going.
static void close_all_but_stdin(void) {
	if (syscall(SYS_close_range, 1, ~0U, 0) == 0) return;
	// Before Linux 5.9.
	DIR *dir = opendir("/proc/self/fd");
	if (!dir) return;
	for (struct dirent *entry; (entry = readdir(dir));) {
		int fd = atoi(entry->d_name);
		if (fd > 0 && fd != dirfd(dir)) close(fd);
	}
	closedir(dir);
}

// take removes one pending sig, or all signals if that is 0.
static char take(int sig) {
	const struct timespec at_once = {0, 0};
	sigset_t set;
	if (sig == 0) {
		sigfillset(&set);
		while (sigtimedwait(&set, NULL, &at_once) > 0) {}
		return 0;
	}
	sigemptyset(&set);
	sigaddset(&set, sig);
	return sigtimedwait(&set, NULL, &at_once) == sig;
}

// Each question is a byte with a signal's number, and each answer a byte.
static void serve(int socket) {
	dup2(socket, 0);
	close_all_but_stdin();
	take_name();
	// Were it stopped when the caller dies, it would never see the end of file.
	prctl(PR_SET_PDEATHSIG, SIGCONT);
	for (char sig; read(0, &sig, 1) == 1;) {
		char answer = take(sig);
		if (write(0, &answer, 1) != 1) break;
	}
	_exit(0);
}

struct helper gpurun_spawn_witness(void) {
	int pair[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) != 0) return (struct helper){.pid = -errno};
	sigset_t mask;
	gpurun_block_all(&mask);
	int pid = fork();
	if (pid == 0) {
		close(pair[0]);
		serve(pair[1]);
	}
	struct helper started = {pid < 0 ? -errno : pid, pair[0]};
	pthread_sigmask(SIG_SETMASK, &mask, NULL);
	close(pair[1]);
	if (pid < 0) close(pair[0]);
	return started;
}
