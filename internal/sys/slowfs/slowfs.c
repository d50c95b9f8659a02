#define _GNU_SOURCE
#include "slowfs.h"
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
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

// make_dir gives a directory its whole mode as it appears. The umask is this child's own.
static int make_dir(const struct step *s) {
	mode_t mask = umask(0);
	int failure = mkdir(s->path, s->number) == 0 || errno == EEXIST ? 0 : errno;
	umask(mask);
	return failure;
}

// open_own opens the caller's plain file for appending, or makes it. Anyone may
// have put something else under its name.
static int open_own(int dir, const char *name, mode_t mode, int *fd) {
	int flags = O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY;
	*fd = openat(dir, name, flags | O_CREAT | O_EXCL, mode);
	int is_new = *fd >= 0;
	if (!is_new && errno == EEXIST) *fd = openat(dir, name, flags);
	struct stat st;
	if (*fd < 0 || fstat(*fd, &st) != 0) return errno;
	// A second link may be a name outside the directory.
	int is_own = S_ISREG(st.st_mode) && st.st_uid == geteuid() && st.st_nlink == 1;
	if (!is_new && !is_own) return EEXIST;
	if ((st.st_mode & 07777) != mode && fchmod(*fd, mode) != 0) return errno;
	return 0;
}

// What append leaves open after a failure is closed by the child's exit.
static int append(const struct step *s) {
	char *name = strrchr(s->path, '/');
	if (!name) return EINVAL;
	*name++ = 0;
	int dir = open(*s->path ? s->path : "/", O_PATH | O_DIRECTORY | O_NOFOLLOW);
	if (dir < 0) return errno;
	int fd;
	int failure = open_own(dir, name, s->number, &fd);
	if (failure) return failure;
	// One write, so that no other writer's bytes come between these.
	ssize_t n = write(fd, s->data, s->size);
	if (n == (ssize_t)s->size) return close(fd) == 0 ? 0 : errno;
	failure = n < 0 ? errno : ENOSPC;
	if (lseek(fd, 0, SEEK_END) == 0) unlinkat(dir, name, 0);
	return failure;
}

static int sync_path(const char *path) {
	int fd = open(path, O_RDONLY);
	if (fd < 0) return errno;
	// Some file systems cannot sync a directory.
	int failure = fsync(fd) == 0 || errno == EINVAL ? 0 : errno;
	close(fd);
	return failure;
}

static int run_step(const struct step *s) {
	switch (s->kind) {
	case STEP_CLOSE: close(s->number); return 0;
	case STEP_MKDIR: return make_dir(s);
	case STEP_CREATE: return create(s);
	case STEP_APPEND: return append(s);
	case STEP_SYNC: return sync_path(s->path);
	case STEP_RENAME: return rename(s->path, s->data) == 0 ? 0 : errno;
	case STEP_REMOVE: return unlink(s->path) == 0 || errno == ENOENT ? 0 : errno;
	case STEP_TIDY: unlink(s->path); return 0;
	}
	return EINVAL;
}

struct work {
	struct step *steps;
	size_t count;
	volatile int result;
};

static int do_work(void *argument) {
	struct work *w = argument;
	// Out of reach of Ctrl-Z, and gone with its parent as soon as it can be.
	setsid();
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	int failure = 0;
	for (size_t i = 0; i < w->count; i++) {
		if (!failure) failure = run_step(&w->steps[i]);
		else if (w->steps[i].kind == STEP_TIDY) run_step(&w->steps[i]);
	}
	w->result = failure;
	_exit(failure);
}

// The child shares our memory, since copying it would slow each launch. vfork would do
// that too, but a stop does not end its wait, and a shell hears of Ctrl-Z only when
// every thread has stopped. This thread does nothing but wait, so errno is the child's.
int gpurun_run_steps(struct step *steps, size_t count) {
	// Go's handlers must not run in the child.
	sigset_t all, old;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	struct work w = {steps, count, ECANCELED};
	_Alignas(16) char stack[32 << 10];
	char *top = stack + sizeof stack;
	int pid = clone(do_work, top, CLONE_VM | SIGCHLD, &w);
	// qemu shares memory only with threads.
	if (pid < 0 && errno == EINVAL) pid = clone(do_work, top, SIGCHLD, &w);
	if (pid < 0) w.result = errno;
	// A supervisor may have reaped it first. Under qemu, only the status comes back.
	int status;
	if (pid > 0 && waitpid(pid, &status, 0) == pid && WIFEXITED(status)) w.result = WEXITSTATUS(status);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	return w.result;
}
