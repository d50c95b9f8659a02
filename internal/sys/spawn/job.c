#define _GNU_SOURCE
#include "spawn.h"
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

static void restore(const struct inherited *was) {
	struct rlimit files;
	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = was->open_files;
	setrlimit(RLIMIT_NOFILE, &files);
	sigset_t mask;
	sigemptyset(&mask);
	for (int sig = 1; sig <= 64; sig++) {
		signal(sig, was->ignored >> (sig - 1) & 1 ? SIG_IGN : SIG_DFL);
		if (was->blocked >> (sig - 1) & 1) sigaddset(&mask, sig);
	}
	sigprocmask(SIG_SETMASK, &mask, NULL);
}

static void set_streams(const struct job *job) {
	for (int fd = 0; fd <= 2; fd++) {
		if (job->streams[fd]) dup2(job->streams[fd], fd);
		else if (job->inherited.closed >> fd & 1) close(fd);
	}
}

// The last close of either end signals the owner of the other. Arming it in the
// child leaves no instant at which the job runs without it.
static void arm(const int tripwire[2]) {
	for (int end = 0; end < 2; end++) {
		fcntl(tripwire[end], F_SETOWN, -getpid());
		fcntl(tripwire[end], F_SETSIG, SIGKILL);
		fcntl(tripwire[end], F_SETFL, O_ASYNC);
	}
}

static void fail(const struct job *job) {
	int failure = errno;
	if (write(job->errors, &failure, sizeof failure) < 0) _exit(126);
	_exit(failure == ENOENT ? 127 : 126);
}

static void become_job(const struct job *job, const int gate[2]) {
	setpgid(0, 0);
	// Until the parent is in the group, it would miss a Ctrl-C.
	char nothing;
	close(gate[1]);
	while (job->joined && read(gate[0], &nothing, 1) > 0) {}
	if (job->terminal >= 0) tcsetpgrp(job->terminal, getpid());
	arm(job->tripwire);
	if (job->dir && fchdir(job->dir) != 0) fail(job);
	set_streams(job);
	restore(&job->inherited);
	// Unlike execve, this gives a script with no #! line to sh.
	execvpe(job->path, job->argv, job->envp);
	fail(job);
}

int gpurun_spawn_job(struct job *job) {
	int gate[2] = {-1, -1};
	if (job->joined && pipe2(gate, O_CLOEXEC) != 0) return -errno;
	sigset_t mask;
	gpurun_block_all(&mask);
	int pid = fork();
	int failure = errno;
	if (pid == 0) become_job(job, gate);
	// Both sides make the group, as a shell does, so that it exists for either.
	if (pid > 0) setpgid(pid, pid);
	if (pid > 0 && job->joined) setpgid(0, pid);
	// Before the job runs: a signal that this thread blocks goes to another, which
	// may report it later than the death that it causes.
	pthread_sigmask(SIG_SETMASK, &mask, NULL);
	close(gate[0]);
	close(gate[1]);
	return pid < 0 ? -failure : pid;
}

// F_GETOWN negates a group, which below 4096 then reads as an errno.
int gpurun_owning_group(int fd) {
	struct f_owner_ex owner;
	return fcntl(fd, F_GETOWN_EX, &owner) == 0 && owner.type == F_OWNER_PGRP ? owner.pid : 0;
}
