package monitor

import (
	"os"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/placement"
)

type unclaimed struct{ Machine }

func (unclaimed) Claims(placement.Snapshot) ([]placement.Claim, error) { return nil, nil }

// A rank of the same Slurm step drops its claim as it ends.
func TestAProcessThatHasDiedSinceTheSampleIsNoIntruder(t *testing.T) {
	rank := exec.Command("true")
	if err := rank.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = rank.Wait() }()
	var exit unix.Siginfo
	if err := unix.Waitid(unix.P_PID, rank.Process.Pid, &exit, unix.WEXITED|unix.WNOWAIT, nil); err != nil {
		t.Fatal(err)
	}
	m := Monitor{Config: Config{Machine: unclaimed{}}}
	left := m.withoutSharers(placement.Snapshot{}, placement.GPU{}, []placement.Process{{PID: rank.Process.Pid}, {PID: os.Getpid()}})
	if len(left) != 1 || left[0].PID != os.Getpid() {
		t.Errorf("intruders: %v", left)
	}
}
