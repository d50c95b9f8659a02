#define _GNU_SOURCE
#include "spawn.h"
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

void gpurun_block_all(sigset_t *old) {
	sigset_t all;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, old);
}

// os/exec cannot pass one descriptor without renumbering inherited ones.
static int run_self(char **argv, char **envp, int socket, int detached) {
	volatile int failure = 0;
	sigset_t mask;
	gpurun_block_all(&mask);
	int pid = vfork();
	if (pid == 0) {
		fcntl(socket, F_SETFD, 0);
		if (detached) {
			setsid();
			int null = open("/dev/null", O_RDWR | O_CLOEXEC);
			for (int fd = 0; fd <= 2; fd++)
				if (dup2(null, fd) < 0) close(fd);
		} else {
			setpgid(0, 0);
		}
		// The link itself, because an upgrade may have replaced the file.
		execve("/proc/self/exe", argv, envp);
		failure = errno;
		_exit(127);
	}
	if (pid < 0) failure = errno;
	pthread_sigmask(SIG_SETMASK, &mask, NULL);
	return failure ? -failure : pid;
}

struct helper gpurun_spawn_helper(char *name, int detached) {
	int pair[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) != 0) return (struct helper){.pid = -errno};
	char number[16];
	snprintf(number, sizeof number, "%d", pair[1]);
	char *argv[] = {name, number, NULL};

	size_t count = 0;
	while (environ && environ[count]) count++;
	char *envp[count + 2];
	// Of two equal names the first counts. One P keeps the threads few.
	envp[0] = "GOMAXPROCS=1";
	if (count) memcpy(envp + 1, environ, count * sizeof *envp);
	envp[count + 1] = NULL;

	struct helper started = {run_self(argv, envp, pair[1], detached), pair[0]};
	close(pair[1]);
	if (started.pid < 0) close(pair[0]);
	return started;
}
