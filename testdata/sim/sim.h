// The state of a simulated machine, shared by the driver library and simjob.
// ../README.md describes the machine file.
#ifndef SIM_H
#define SIM_H
#define _GNU_SOURCE
#include <stdbool.h>
#include <stddef.h>

enum { MAX_GPUS = 64, MAX_MIG = 7, MAX_LISTED = 950, MAX_FIXED = 64, WORD = 96 };

// COMPUTE, GRAPHICS and MPS are bits: one process can be in several lists.
enum kind { COMPUTE = 1, GRAPHICS = 2, MPS = 4, BUSY = 7 };

enum engine { ENCODER, DECODER, JPEG, OPTICAL_FLOW, ENGINES };

// A use is one allocation, or with kind BUSY a share of the GPU's time.
struct use {
	unsigned pid;
	enum kind kind;
	int instance; // 1-based MIG instance, 0 on a whole card
	long mib;
	long start; // of its lock
	bool fixed; // written in the machine file, so not a local process
};

// A burst is the start of a BUSY use, as the driver's buffer of samples keeps it.
struct burst {
	unsigned long long time; // in microseconds
	unsigned pid, percent;
};

// An instance is a MIG compute instance. Those of one GPU instance share its memory.
struct instance {
	char profile[WORD], uuid[WORD];
	long total;
	int gpu_instance, compute_instance;
};

struct gpu {
	char name[WORD], uuid[WORD], fault[WORD], mode[WORD], memory[WORD], full_while[WORD];
	long total, reserved, used, util, minor, bus, island, pcie_switch, numa, speed, recovery, ecc;
	long engine[ENGINES]; // percent
	int instances, fixed_uses;
	struct instance instance[MAX_MIG];
	struct use fixed[MAX_FIXED];
};

struct machine {
	char dir[1024], driver[WORD], init[WORD], pids[WORD], dead_pids[WORD];
	long first_minor, start_us, call_us, release_us;
	int gpus;
	struct gpu gpu[MAX_GPUS];
};

// machine.c
void machine_load(struct machine *m, const char *dir);
long parse_us(const char *text);
long parse_mib(const char *text);
bool is(const char *a, const char *b);
_Noreturn void fail(const char *what, const char *detail);

// memory.c
int memory_take(const struct machine *m, const struct gpu *g, struct use u);
int memory_uses(const struct machine *m, const struct gpu *g, struct use *out, int room);
int memory_bursts(const struct machine *m, const struct gpu *g, struct burst *out, int room);
long memory_used(const struct machine *m, const struct gpu *g, int instance);
long ecc_errors(const struct machine *m, const struct gpu *g);
void ecc_strike(const struct machine *m, const struct gpu *g);

#endif
