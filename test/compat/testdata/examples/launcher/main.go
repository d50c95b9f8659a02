// Launcher runs its arguments on the freest GPU, under a claim that gpurun
// honours. It ends what they leave behind, and prints whether the memory came back.
package main

import (
	"context"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/placement/machine"
	"github.com/gpurun/gpurun/supervisor"
)

// timeout is for each of: the job's last words, its death, and its memory's return.
const timeout = 20 * time.Second

func main() {
	// The probe and the keeper are copies of this program.
	if machine.RunProbe() || supervisor.RunKeeper() {
		return
	}
	log.SetFlags(0)
	if len(os.Args) < 2 {
		log.Fatal("usage: launcher COMMAND [ARG...]")
	}
	status, err := launch(os.Args[1:])
	if err != nil {
		log.Fatal(err)
	}
	supervisor.Exit(status)
}

func launch(args []string) (syscall.WaitStatus, error) {
	ctx, stop := signal.NotifyContext(context.Background(), machine.CancelSignal) // from `gpurun cancel`
	defer stop()
	path, err := supervisor.LookPath(args[0])
	if err != nil {
		return 0, err
	}

	gpus := machine.Open(machine.Config{})
	defer gpus.Close()
	lease, err := gpus.Reserve(ctx, machine.Request{Need: placement.Size{Bytes: 1 << 30}, Reserve: true, EndsWithin: 3 * timeout})
	if err != nil {
		return 0, err
	}
	defer lease.Release()

	job, err := supervisor.New()
	if err != nil {
		return 0, err
	}
	defer job.Close()
	err = job.StartContext(ctx, supervisor.Command{
		Path: path, Args: args, Env: lease.Environ(os.Environ(), machine.Auto),
		Grace: timeout, KillTimeout: timeout, Device: cleanup.DevicePath,
		Hold: lease.File(), // if this program is killed, the claim lasts until the job is gone
	})
	if err != nil {
		return 0, err
	}
	result := job.Wait()

	verdict := gpus.Verify(context.Background(), lease.CheckAfter(job.PID(), result), timeout)
	log.Printf("GPU %s memory %s", lease.GPUs[0].Label(), verdict.Outcome)
	for _, reason := range verdict.Reasons {
		log.Print(reason)
	}
	return result.Status, result.Err
}
