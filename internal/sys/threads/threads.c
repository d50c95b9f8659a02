#include <pthread.h>
#include <signal.h>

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
		failure = pthread_create(&threads[made], &small, pass, &gate);
		if (!failure) made++;
	}

	pthread_mutex_unlock(&gate);
	for (int i = 0; i < made; i++) pthread_join(threads[i], NULL);
	pthread_attr_destroy(&small);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	return failure;
}
