#include <stdint.h>

// RELAY_TAIL is how much of the latest output is remembered.
enum { RELAY_TAIL = 64 << 10 };

// A question is a ticket, as a uint64_t. Its answer comes once all that was in the pipe
// has been passed on.
struct relay_answer {
	uint64_t ticket;
	int64_t lost;  // bytes that the file refused since the last answer
	int64_t cause; // why, as an errno
};
