// What the parts of the simulated library share.
#include "sim.h"
#include <stdint.h>

#define API __attribute__((visibility("default")))

enum {
	SUCCESS = 0, UNINITIALIZED = 1, INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, NO_PERMISSION = 4,
	NOT_FOUND = 6, INSUFFICIENT_SIZE = 7, DRIVER_NOT_LOADED = 9, GPU_IS_LOST = 15,
	OPERATING_SYSTEM = 17, VERSION_MISMATCH = 18, ARGUMENT_VERSION_MISMATCH = 25, UNKNOWN = 999,
};

// A handle is (index+1)*8 plus the 1-based MIG instance.
typedef uintptr_t handle;

extern struct machine m;

void tell(const char *name, const char *text);
int begin(void);
void end(int *status);
int check(handle h);
bool shown(struct use *u);

#define CALL                                            \
	int status __attribute__((cleanup(end))) = begin(); \
	if (status) return status

#define DEVICE_CALL(h)                                   \
	CALL;                                                \
	if ((status = check(h))) return status;              \
	struct gpu *g __attribute__((unused)) = &m.gpu[(h) / 8 - 1]; \
	int mig __attribute__((unused)) = (h) % 8

#define UNSUPPORTED(name) API int nvmlDeviceGet##name(void) { return NOT_SUPPORTED; }
