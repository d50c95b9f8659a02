package doctor

import (
	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
)

func checkKernel() []Finding {
	findings := []Finding{checkSubreaper()}
	if !proc.Usable() {
		return append(findings, warn("/proc", proc.ErrForeign.Error(), "jobs are ended, but not named, measured or recorded; mount /proc anew"))
	}
	findings = append(findings, checkPidfds(), checkChildrenFiles())
	if _, err := proc.ReadStat(1); err != nil {
		findings = append(findings, warn("/proc", "other users' processes are hidden", "status shows their PIDs and sizes, but no names"))
	}
	return findings
}

func checkSubreaper() Finding {
	err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	if err != nil {
		return fail("kernel", "orphans cannot be adopted: "+err.Error(), "gpurun needs Linux 4.18 or later, and prctl")
	}
	return ok("kernel", "orphans can be adopted, so no process escapes a job")
}

func checkPidfds() Finding {
	if !proc.HasPidfd() {
		return warn("kernel", "there are no pidfds", "a start time is checked just before each signal instead; Linux 5.3 has them")
	}
	return ok("kernel", "pidfds keep signals from a process that reuses a PID")
}

func checkChildrenFiles() Finding {
	if !proc.HasChildrenFiles() {
		return warn("kernel", "/proc does not list children", "all of /proc is read instead, which is slower; see CONFIG_PROC_CHILDREN")
	}
	return ok("kernel", "/proc lists each process's children")
}
