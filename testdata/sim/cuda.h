#include "sim.h"

// cuda_alloc takes memory, or GPU time, as a CUDA program would. It exits the
// process if the device does not exist or is full.
void cuda_alloc(int device, enum kind kind, long mib);
// cuda_alloc_on does the same on a card of its own choosing.
void cuda_alloc_on(int index, enum kind kind, long mib);
// cuda_free gives back the newest allocation.
void cuda_free(void);
