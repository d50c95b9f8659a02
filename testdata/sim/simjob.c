// simjob carries out the steps on its command line: it takes simulated GPU
// memory and misbehaves on request. ../README.md lists the steps.
#include "cuda.h"
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

// No process lives longer than this many seconds, whatever becomes of its test.
enum { LIFETIME = 600, FORKING_TIME = 20, BROOD = 200 };

static char **step;
static int signal_log[NSIG];
static sem_t counted;

static char *argument(void) {
	if (!*step) fail("simjob", "a step lacks its argument");
	return *step++;
}

static int signal_argument(void) {
	static const struct { const char *name; int number; } known[] = {
		{"HUP", SIGHUP}, {"INT", SIGINT}, {"QUIT", SIGQUIT}, {"KILL", SIGKILL}, {"SEGV", SIGSEGV}, {"ABRT", SIGABRT},
		{"TERM", SIGTERM}, {"USR1", SIGUSR1}, {"USR2", SIGUSR2}, {"STOP", SIGSTOP}, {"CONT", SIGCONT},
		{"TSTP", SIGTSTP}, {"WINCH", SIGWINCH},
	};
	const char *name = argument();
	for (size_t i = 0; i < sizeof known / sizeof *known; i++)
		if (is(known[i].name, name)) return known[i].number;
	fail("unknown signal", name);
}

static void nap(long us) {
	struct timespec left = {us / 1000000, us % 1000000 * 1000};
	while (nanosleep(&left, &left) != 0) {}
}

static int create(const char *path) {
	int fd = open(path, O_WRONLY | O_CREAT | O_APPEND, 0666);
	if (fd < 0) fail("cannot create", path);
	return fd;
}

// hold waits until the test lets go of the file "leash", or for ever.
static void *hold(void *unused) {
	char path[1100];
	snprintf(path, sizeof path, "%s/leash", getenv("GPUSIM") ?: "/nonexistent");
	int fd = open(path, O_RDONLY);
	while (fd < 0) pause();
	while (flock(fd, LOCK_SH) != 0 && errno == EINTR) {}
	_exit(0);
	return unused;
}

static void log_signal(int sig) {
	if (write(signal_log[sig], "x\n", 2) != 2) _exit(98);
	sem_post(&counted);
}

// await_count is await_signal for a program with a handler, which /proc tells
// from one that blocks the signal. Like hold, it ends with its test.
static void await_count(void) {
	pthread_t thread;
	pthread_create(&thread, NULL, hold, NULL);
	while (sem_wait(&counted) != 0) {}
}

// need fails unless a process that did `mark path` still lives.
static void need(const char *path) {
	int fd = create(path);
	if (flock(fd, LOCK_EX | LOCK_NB) == 0) fail("a process that it needs is gone", path);
	close(fd);
}

static void await_signal(int sig) {
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, sig);
	sigprocmask(SIG_BLOCK, &set, NULL);
	while (sigwaitinfo(&set, NULL) != sig) {}
}

static void change_mask(int sig) {
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, sig);
	sigprocmask(SIG_BLOCK, &set, NULL);
}

// child forks. A child does not inherit the alarm that bounds its life.
static pid_t child(void) {
	pid_t pid = fork();
	if (pid == 0) alarm(LIFETIME);
	return pid;
}

// hop keeps changing its PID, and its session too.
static void hop(void) {
	for (time_t end = time(NULL) + FORKING_TIME; time(NULL) < end; nap(200)) {
		if (child() > 0) _exit(0);
		setsid();
	}
	_exit(0);
}

static void breed(void) {
	for (int i = 0; i < BROOD; i++, nap(2000))
		if (child() == 0) break;
	hold(NULL);
}

static void skip_block(void) {
	for (int depth = 1; depth > 0;) {
		const char *word = argument();
		depth += is(word, "[") - is(word, "]");
	}
}

// branch leaves each child at the start of the block and the parent after it.
static void branch(int children, bool twice) {
	if (!is(argument(), "[")) fail("simjob", "expected [");
	for (int i = 0; i < children; i++) {
		pid_t pid = child();
		if (pid == 0 && twice && child() != 0) _exit(0);
		if (pid == 0) return;
		if (pid > 0 && twice) waitpid(pid, NULL, 0);
	}
	skip_block();
}

static void clear_environment(void) {
	char *sim;
	if (asprintf(&sim, "GPUSIM=%s", getenv("GPUSIM")) < 0) fail("simjob", "out of memory");
	step[-1] = "worker";
	execve("/proc/self/exe", step - 1, (char *[]){sim, NULL});
	fail("exec", strerror(errno));
}

static bool memory_step(const char *name) {
	if (is(name, "alloc")) cuda_alloc(0, COMPUTE, parse_mib(argument()));
	else if (is(name, "draw")) cuda_alloc(0, GRAPHICS, parse_mib(argument()));
	else if (is(name, "busy")) cuda_alloc(0, BUSY, atol(argument()));
	else if (is(name, "free")) cuda_free();
	else if (is(name, "alloc-on")) {
		int index = atoi(argument());
		cuda_alloc_on(index, COMPUTE, parse_mib(argument()));
	} else if (is(name, "grow")) {
		long mib = parse_mib(argument()), pause_us = parse_us(argument());
		for (int times = atoi(argument()); times > 0; times--, nap(pause_us)) cuda_alloc(0, COMPUTE, mib);
	} else return false;
	return true;
}

static bool process_step(const char *name) {
	pthread_t thread;
	if (is(name, "fork")) branch(1, false);
	else if (is(name, "forks")) branch(atoi(argument()), false);
	else if (is(name, "daemon")) branch(1, true);
	else if (is(name, "]")) _exit(0);
	else if (is(name, "orphan")) child() ? _exit(0) : (void)0;
	else if (is(name, "setsid")) setsid();
	else if (is(name, "setpgid")) setpgid(0, 0);
	else if (is(name, "die-with-parent")) prctl(PR_SET_PDEATHSIG, SIGKILL);
	else if (is(name, "clearenv")) clear_environment();
	else if (is(name, "name")) prctl(PR_SET_NAME, argument());
	else if (is(name, "hop")) hop();
	else if (is(name, "breed")) breed();
	else if (is(name, "zombie")) pthread_create(&thread, NULL, hold, NULL), pthread_exit(NULL);
	else if (is(name, "exit")) _exit(atoi(argument()));
	else if (is(name, "exec")) execvp(*step, step), fail("exec", strerror(errno));
	else return false;
	return true;
}

static bool signal_step(const char *name) {
	if (is(name, "ignore")) signal(signal_argument(), SIG_IGN);
	else if (is(name, "block")) change_mask(signal_argument());
	else if (is(name, "await-signal")) await_signal(signal_argument());
	else if (is(name, "await-count")) await_count();
	else if (is(name, "raise")) raise(signal_argument());
	else if (is(name, "count")) {
		int sig = signal_argument();
		signal_log[sig] = create(argument());
		signal(sig, log_signal);
	} else return false;
	return true;
}

static bool waiting_step(const char *name) {
	if (is(name, "hold")) hold(NULL);
	else if (is(name, "sleep")) nap(parse_us(argument()));
	else if (is(name, "say")) dprintf(STDOUT_FILENO, "%s\n", argument());
	else if (is(name, "mark")) flock(create(argument()), LOCK_SH);
	else if (is(name, "need")) need(argument());
	else if (is(name, "ready")) {
		int fd = create(argument());
		dprintf(fd, "%d\n", getpid());
		close(fd);
	} else if (is(name, "await")) {
		for (const char *path = argument(); access(path, F_OK) != 0;) nap(5000);
	} else return false;
	return true;
}

int main(int argc, char **argv) {
	alarm(LIFETIME);
	sem_init(&counted, 0, 0);
	for (step = argv + (argc > 0); *step;) {
		const char *name = *step++;
		if (!memory_step(name) && !process_step(name) && !signal_step(name) && !waiting_step(name)) fail("unknown step", name);
	}
	return 0;
}
