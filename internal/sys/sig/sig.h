#include <stdint.h>

// A record is one delivery of a signal, as the handler writes it to a pipe.
struct record {
	int32_t signal, from_kernel, sent, sender;
};

// A set has bit n-1 set for signal n.
uint64_t gpurun_catchable(void);
void gpurun_catch(uint64_t set, int pipe);
void gpurun_release(uint64_t set);
void gpurun_unblock(uint64_t set);

// gpurun_block_ttou returns whether SIGTTOU was blocked already.
int gpurun_block_ttou(void);
void gpurun_signal_others(int sig);
void gpurun_take_default_action(int sig);
void gpurun_stop_group(int sig);
