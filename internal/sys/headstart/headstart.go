// Package headstart starts the probe before the Go runtime. Only main imports it.
package headstart

/*
#include <string.h>

// In internal/sys/spawn. It is weak because cgo first links each package alone.
__attribute__((weak)) void gpurun_head_start(void);

// The driver's start-up is most of a launch, so it need not wait for the Go
// runtime's. This is only a guess at who needs it; a wrong one costs a little time.
__attribute__((constructor)) static void guess(int argc, char **argv) {
	static const char *const without[] = {"-h", "--help", "--version", "cancel", "completion", "history", "slurm"};
	if (argc < 2 || !strcmp(argv[0], "nvml-probe") || !strcmp(argv[0], "job-keeper")) return;
	for (size_t i = 0; i < sizeof without / sizeof *without; i++)
		if (!strcmp(argv[1], without[i])) return;
	gpurun_head_start();
}
*/
import "C"
