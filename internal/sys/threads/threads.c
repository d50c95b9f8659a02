#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

static void *pass(void *gate) {
	pthread_mutex_lock(gate);
	pthread_mutex_unlock(gate);
	return NULL;
}

// gpurun_try_threads has n threads at once, and ends them. It returns 0 or an errno.
int gpurun_try_threads(int n) {
	// Go's handlers must not run on them.
	sigset_t all, old;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	pthread_attr_t small;
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 256 << 10);
	pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
	pthread_mutex_lock(&gate);

	pthread_t threads[n];
	int made = 0, failure = 0;
	while (made < n && !failure) {
		failure = __real_pthread_create(&threads[made], &small, pass, &gate);
		if (!failure) made++;
	}

	pthread_mutex_unlock(&gate);
	for (int i = 0; i < made; i++) pthread_join(threads[i], NULL);
	pthread_attr_destroy(&small);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	return failure;
}

static const char *shortage(void) {
	struct rlimit space;
	getrlimit(RLIMIT_AS, &space);
	if (space.rlim_cur == RLIM_INFINITY) return "gpurun: cannot start a thread: your processes and threads have used up 'ulimit -u'; end some\n";
	return "gpurun: cannot start a thread: 'ulimit -v' is too low, or your processes and threads have used up 'ulimit -u'\n";
}

// The linker sends the Go runtime here. It cannot go on without the thread, even before
// main, and would abort with a stack trace and a status that may pass for the job's.
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*work)(void *), void *argument) {
	const int tries = 20, pause_us = 10000;
	for (int i = 0; i < tries; i++) {
		int failure = __real_pthread_create(thread, attributes, work, argument);
		if (failure != EAGAIN) return failure;
		usleep(pause_us);
	}
	// Several threads may get here, and one line is enough.
	static pthread_mutex_t speaker = PTHREAD_MUTEX_INITIALIZER;
	pthread_mutex_lock(&speaker);
	fputs(shortage(), stderr);
	_exit(125);
}
