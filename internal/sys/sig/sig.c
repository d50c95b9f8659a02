#include "sig.h"
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#define BIT(sig) (1ULL << ((sig) - 1))
#define EACH(sig, set) for (int sig = 1; sig <= 64; sig++) if ((set) & BIT(sig))

// A process raises these for itself, and then they are the Go runtime's: faults,
// abort, preemption, the profiler, and writes that failed.
static const uint64_t shared_with_runtime = BIT(SIGSEGV) | BIT(SIGBUS) | BIT(SIGFPE) | BIT(SIGILL) | BIT(SIGTRAP) |
	BIT(SIGSYS) | BIT(SIGABRT) | BIT(SIGURG) | BIT(SIGPROF) | BIT(SIGPIPE) | BIT(SIGXFSZ);

static int report_fd = -1;
static struct sigaction saved[NSIG];

uint64_t gpurun_catchable(void) {
	uint64_t set = ~(BIT(SIGKILL) | BIT(SIGSTOP));
	// libc keeps the first real-time signals for its threads.
	for (int sig = 32; sig < SIGRTMIN; sig++) set &= ~BIT(sig);
	return set;
}

static int sent_by_another(const siginfo_t *info) {
	int sent = info->si_code == SI_USER || info->si_code == SI_QUEUE || info->si_code == SI_TKILL;
	return sent && info->si_pid != getpid();
}

static void leave_to_runtime(int sig, siginfo_t *info, void *context) {
	// This is a kill of our own group, which Go would take for a crash, or comes
	// with a failed write, which has its error too.
	if (info->si_code == SI_USER) return;
	if (saved[sig].sa_handler == SIG_DFL || saved[sig].sa_handler == SIG_IGN) return;
	if (saved[sig].sa_flags & SA_SIGINFO) saved[sig].sa_sigaction(sig, info, context);
	else saved[sig].sa_handler(sig);
}

static void report(int sig, siginfo_t *info, void *context) {
	int sent = sent_by_another(info);
	if (!sent && (shared_with_runtime & BIT(sig))) {
		leave_to_runtime(sig, info, context);
		return;
	}
	int saved_errno = errno;
	struct record record = {sig, info->si_code == SI_KERNEL, sent, info->si_pid};
	if (write(report_fd, &record, sizeof record) < 0) errno = saved_errno;
}

void gpurun_catch(uint64_t set, int pipe) {
	struct sigaction action = {.sa_sigaction = report, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
	sigfillset(&action.sa_mask);
	report_fd = pipe;
	// The handler may need the earlier one as soon as it is in place.
	EACH(sig, set & shared_with_runtime) sigaction(sig, NULL, &saved[sig]);
	EACH(sig, set) sigaction(sig, &action, &saved[sig]);
}

void gpurun_release(uint64_t set) {
	EACH(sig, set) sigaction(sig, &saved[sig], NULL);
}

static void change_mask(int how, uint64_t set, sigset_t *old) {
	sigset_t mask;
	sigemptyset(&mask);
	EACH(sig, set) sigaddset(&mask, sig);
	pthread_sigmask(how, &mask, old);
}

void gpurun_unblock(uint64_t set) { change_mask(SIG_UNBLOCK, set, NULL); }

int gpurun_block_ttou(void) {
	sigset_t old;
	change_mask(SIG_BLOCK, BIT(SIGTTOU), &old);
	return sigismember(&old, SIGTTOU);
}

void gpurun_signal_others(int sig) {
	struct sigaction ours, ignore = {.sa_handler = SIG_IGN};
	sigaction(sig, &ignore, &ours);
	kill(0, sig);
	// Our own copy is queued all the same if the main thread has it blocked, as it
	// does inside any handler. Ignoring it anew discards that.
	sigaction(sig, &ignore, NULL);
	sigaction(sig, &ours, NULL);
}

// It returns if that action was to stop, or if the kernel dropped the signal.
void gpurun_take_default_action(int sig) {
	struct sigaction ours, fallback = {.sa_handler = SIG_DFL};
	sigset_t mask;
	sigaction(sig, &fallback, &ours);
	change_mask(SIG_UNBLOCK, BIT(sig), &mask);
	raise(sig);
	pthread_sigmask(SIG_SETMASK, &mask, NULL);
	sigaction(sig, &ours, NULL);
}

// Our own stop is pending before the others get theirs, so a SIGCONT cancels or ends it.
// The raise keeps this thread from running on while another takes the group's signal.
void gpurun_stop_group(int sig) {
	struct sigaction ours, fallback = {.sa_handler = SIG_DFL};
	sigset_t mask;
	change_mask(SIG_BLOCK, BIT(sig), &mask);
	sigaction(sig, &fallback, &ours);
	raise(sig);
	kill(0, sig);
	change_mask(SIG_UNBLOCK, BIT(sig), NULL);
	pthread_sigmask(SIG_SETMASK, &mask, NULL);
	sigaction(sig, &ours, NULL);
}
