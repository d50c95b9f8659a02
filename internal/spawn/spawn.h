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
	int terminal;    // if not negative, the job takes this terminal
	int tripwire[2]; // the job's group is killed once this pipe closes
	int errors;      // gets errno if exec fails
};

extern struct inherited gpurun_inherited;

int gpurun_spawn_helper(char **argv, char **envp, int socket, int detached);
int gpurun_spawn_job(struct job *job);
