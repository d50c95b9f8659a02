package proc

import (
	"strconv"
	"strings"

	"github.com/gpurun/gpurun/internal/sys/procfs"
)

// NumberBeside returns the number that pid has in the PID namespace of other, or 0.
// The caller vouches that pid is in that namespace, or in one below it.
func NumberBeside(pid, other int) int {
	numbers, depth := namespacePIDs(pid), len(namespacePIDs(other))
	if depth == 0 || depth > len(numbers) {
		return 0
	}
	number, _ := strconv.Atoi(numbers[depth-1])
	return number
}

// namespacePIDs reads a line of /proc/PID/status, which begins with the caller's namespace:
//
//	NSpid:	5120	7
func namespacePIDs(pid int) []string {
	status, _ := procfs.Read(pid, "status", nil)
	_, rest, _ := strings.Cut(string(status), "\nNSpid:")
	line, _, _ := strings.Cut(rest, "\n")
	return strings.Fields(line)
}
