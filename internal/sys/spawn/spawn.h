#include <signal.h>
#include <stdint.h>

// What the process inherited, before the Go runtime changed it.
struct inherited {
	uint64_t ignored, blocked; // bit n-1 stands for signal n
	uint64_t open_files;       // the soft RLIMIT_NOFILE
	int closed;                // bit n: descriptor n, of 0 to 2, was closed
};

struct job {
	char *path, **argv, **envp;
	struct inherited inherited;
	int streams[3];  // if not 0, these replace stdin, stdout and stderr
	int dir;         // if not 0, the working directory
	int terminal;    // if not negative, the job takes this terminal
	int joined;      // the caller joins the job's group before the job runs
	int tripwire[2]; // the job's group is killed once this pipe closes
	int errors;      // gets errno if exec fails
};

extern struct inherited gpurun_inherited;
extern char **gpurun_arguments; // main's argv

struct helper {
	int pid; // or minus errno
	int socket;
};

// A probe that gpurun_start_early_probe made before main, if its PID is above 0.
extern struct helper gpurun_early_probe;

void gpurun_start_early_probe(void);
void gpurun_start_early_thread(void *(*work)(void *));
void gpurun_await_early_thread(void);
struct helper gpurun_spawn_helper(char *name, int detached);
struct helper gpurun_spawn_witness(void);
int gpurun_spawn_job(struct job *job);
int gpurun_owning_group(int fd);

// Go's handlers must not run in a child, so every fork is made with all signals
// blocked.
void gpurun_block_all(sigset_t *old);
