package e2e

import (
	"fmt"
	"os"
	"syscall"
	"testing"
)

// Where the driver lists a thread's ID, that is what nvidia-smi shows and people type.
func TestCleanTakesAThreadForItsProcess(t *testing.T) {
	m := machine(t, "driver 570.144\npids threads\ngpu Card").AsNewUser()
	p := m.Start("simjob alloc 4G ready up hold")
	m.PID("up")
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", p.PID))
	equal(t, "threads", len(threads), 2)
	m.Run("gpurun clean " + threads[0].Name() + " " + threads[1].Name()).Exits(0).Says("ended 1 process, GPU 0 memory freed")
	p.Wait().DiesOf(syscall.SIGTERM)
}
