#define _GNU_SOURCE
#include "spawn.h"
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

struct inherited gpurun_inherited;
struct helper gpurun_early_probe;

// The Go runtime replaces ignored signals with handlers, changes the mask,
// raises the descriptor limit and opens closed standard descriptors.
__attribute__((constructor(101))) static void record_inherited(void) {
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

// Go's handlers must not run in a child, so every fork is made with all
// signals blocked.
static void block_all(sigset_t *old) {
	sigset_t all;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, old);
}

// os/exec cannot pass one descriptor without renumbering inherited ones.
static int run_self(char **argv, char **envp, int socket, int detached) {
	volatile int failure = 0;
	sigset_t mask;
	block_all(&mask);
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

struct helper gpurun_spawn_helper(int probe) {
	int pair[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) != 0) return (struct helper){.pid = -errno};
	char number[16];
	snprintf(number, sizeof number, "%d", pair[1]);
	char *argv[] = {probe ? "nvml-probe" : "job-keeper", number, NULL};

	size_t count = 0;
	while (environ && environ[count]) count++;
	char *envp[count + 2];
	// Of two equal names the first counts. One P keeps the threads few.
	envp[0] = "GOMAXPROCS=1";
	if (count) memcpy(envp + 1, environ, count * sizeof *envp);
	envp[count + 1] = NULL;

	struct helper started = {run_self(argv, envp, pair[1], probe), pair[0]};
	close(pair[1]);
	if (started.pid < 0) close(pair[0]);
	return started;
}

void gpurun_head_start(void) {
	// The socket would take the place of a closed standard descriptor.
	if (!gpurun_inherited.closed) gpurun_early_probe = gpurun_spawn_helper(1);
}

static void restore(const struct inherited *was) {
	struct rlimit files;
	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = was->open_files;
	setrlimit(RLIMIT_NOFILE, &files);
	for (int fd = 0; fd <= 2; fd++)
		if (was->closed >> fd & 1) close(fd);
	sigset_t mask;
	sigemptyset(&mask);
	for (int sig = 1; sig <= 64; sig++) {
		signal(sig, was->ignored >> (sig - 1) & 1 ? SIG_IGN : SIG_DFL);
		if (was->blocked >> (sig - 1) & 1) sigaddset(&mask, sig);
	}
	sigprocmask(SIG_SETMASK, &mask, NULL);
}

int gpurun_spawn_job(struct job *job) {
	int gate[2] = {-1, -1};
	if (job->joined && pipe2(gate, O_CLOEXEC) != 0) return -errno;
	sigset_t mask;
	block_all(&mask);
	int pid = fork(), failure = errno;
	if (pid == 0) {
		setpgid(0, 0);
		// Until the parent is in the group, it would miss a Ctrl-C.
		close(gate[1]);
		while (job->joined && read(gate[0], &failure, 1) > 0) {}
		if (job->terminal >= 0) tcsetpgrp(job->terminal, getpid());
		// The last close of either end signals the owner of the other. Arming
		// it here leaves no instant at which the job runs without it.
		for (int end = 0; end < 2; end++) {
			fcntl(job->tripwire[end], F_SETOWN, -getpid());
			fcntl(job->tripwire[end], F_SETSIG, SIGKILL);
			fcntl(job->tripwire[end], F_SETFL, O_ASYNC);
		}
		restore(&job->inherited);
		// Unlike execve, this gives a script with no #! line to sh.
		execvpe(job->path, job->argv, job->envp);
		failure = errno;
		if (write(job->errors, &failure, sizeof failure) < 0) _exit(126);
		_exit(failure == ENOENT ? 127 : 126);
	}
	// Both sides make the group, as a shell does, so that it exists for either.
	if (pid > 0) setpgid(pid, pid);
	if (pid > 0 && job->joined) setpgid(0, pid);
	close(gate[0]);
	close(gate[1]);
	pthread_sigmask(SIG_SETMASK, &mask, NULL);
	return pid < 0 ? -failure : pid;
}

// F_GETOWN negates a group, which below 4096 then reads as an errno.
int gpurun_owning_group(int fd) {
	struct f_owner_ex owner;
	return fcntl(fd, F_GETOWN_EX, &owner) == 0 && owner.type == F_OWNER_PGRP ? owner.pid : 0;
}
