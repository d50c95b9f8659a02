package machine_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"time"

	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/placement/machine"
	"github.com/gpurun/gpurun/supervisor/process"
)

// This queues for 6 GiB, runs a command on it, and checks that the memory came back.
// To end the command's whole tree too, run it with package supervisor.
func Example() {
	if machine.RunProbe() {
		return
	}
	ctx := context.Background()
	m := machine.Open(machine.Config{})
	defer m.Close()

	lease, err := m.Reserve(ctx, machine.Request{Need: placement.Size{Bytes: 6 << 30}, Reserve: true, Wait: true})
	if err != nil {
		log.Print(err)
		return
	}
	defer lease.Release()

	job := exec.Command("python", "train.py")
	job.Env = lease.Environ(os.Environ(), machine.Auto)
	if err := job.Run(); err != nil {
		log.Print(err)
		return
	}

	check := lease.Check()
	check.Processes = []process.ID{{PID: job.Process.Pid}}
	verdict := m.Verify(ctx, check, time.Minute)
	fmt.Println(placement.Describe(lease.GPUs...), verdict.Outcome)
}

// This prints the memory that a new job could have on each GPU.
func ExampleMachine_Claims() {
	if machine.RunProbe() {
		return
	}
	m := machine.Open(machine.Config{})
	defer m.Close()

	snapshot, err := m.Snapshot(context.Background())
	if err != nil {
		log.Print(err)
		return
	}
	claims, err := m.Claims(snapshot)
	if err != nil {
		log.Print(err)
		return
	}
	for _, g := range snapshot.GPUs {
		fmt.Println("GPU", g.Label(), snapshot.Available(g, claims))
	}
}
