#define _GNU_SOURCE
#include "slowfs.h"
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

// These return 0 or an errno.

static int create(const struct step *s) {
	int fd = open(s->path, O_WRONLY | O_CREAT | O_EXCL, s->number);
	if (fd < 0) return errno;
	for (size_t done = 0; done < s->size;) {
		ssize_t n = write(fd, s->data + done, s->size - done);
		if (n < 0) return errno;
		done += n;
	}
	// NFS reports a full disk only here.
	return close(fd) == 0 ? 0 : errno;
}

static int run_step(const struct step *s) {
	switch (s->kind) {
	case STEP_CLOSE: close(s->number); return 0;
	case STEP_MKDIR: return mkdir(s->path, s->number) == 0 || errno == EEXIST ? 0 : errno;
	case STEP_CREATE: return create(s);
	case STEP_RENAME: return rename(s->path, s->data) == 0 ? 0 : errno;
	case STEP_REMOVE: return unlink(s->path) == 0 || errno == ENOENT ? 0 : errno;
	case STEP_TIDY: unlink(s->path); return 0;
	}
	return EINVAL;
}

// vfork copies no memory, and suspends only this thread, in a wait that exit ends.
int gpurun_run_steps(struct step *steps, size_t count) {
	// Go's handlers must not run in the child.
	sigset_t all, old;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	volatile int result = ECANCELED;
	int pid = vfork();
	if (pid == 0) {
		// Out of reach of Ctrl-Z, and gone with its parent as soon as it can be.
		setsid();
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		int failure = 0;
		for (size_t i = 0; i < count; i++) {
			if (!failure) failure = run_step(&steps[i]);
			else if (steps[i].kind == STEP_TIDY) run_step(&steps[i]);
		}
		result = failure;
		_exit(failure);
	}
	if (pid < 0) result = errno;
	// A supervisor may have reaped it first. Under qemu only the status comes back.
	int status;
	if (pid > 0 && waitpid(pid, &status, 0) == pid && WIFEXITED(status)) result = WEXITSTATUS(status);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	return result;
}
