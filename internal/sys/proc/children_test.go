package proc

import (
	"os/exec"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

func startChild(t *testing.T) int {
	cmd := exec.Command("sleep", "60")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return cmd.Process.Pid
}

func TestOnlyOwnChildrenListsZombies(t *testing.T) {
	live, zombie := startChild(t), startChild(t)
	if err := unix.Kill(zombie, unix.SIGKILL); err != nil {
		t.Fatal(err)
	}
	var info unix.Siginfo
	for unix.Waitid(unix.P_PID, zombie, &info, unix.WEXITED|unix.WNOWAIT, nil) == unix.EINTR {
		continue
	}
	set := func(pids []int) []int { return slices.Compact(slices.Sorted(slices.Values(pids))) }
	if got, want := set(slices.Collect(OwnChildren())), set([]int{live, zombie}); !slices.Equal(got, want) {
		t.Errorf("OwnChildren gave %v, want %v", got, want)
	}
	if got := set(slices.Collect(LiveChildren())); !slices.Equal(got, []int{live}) {
		t.Errorf("LiveChildren gave %v, want only %d", got, live)
	}
}
