package e2e

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

const resumingTrainer = "/testdata/jobs/resume.py"

func TestATrainingThatIsDisplacedTwiceEndsWithTheSameWeights(t *testing.T) {
	m := machine(t, "idle-1").WithPython("torch").With("OMP_NUM_THREADS=1", longGrace)
	finish := func(p *rig.Process) rig.Result {
		p.Ends(3 * rig.Patience) // PyTorch is slow to start on a busy machine
		return p.Wait().Exits(0).Prints(`^weights \w+$`)
	}
	alone := finish(m.Start("python " + rig.Root + resumingTrainer))
	m.Run("rm checkpoint.pt").Exits(0)

	pauses := []int{13, 37}
	for _, step := range pauses {
		m.Write(fmt.Sprint("pause.", step), "")
	}
	p := m.Start("gpurun --preemptible simjob alloc 20G exec python " + rig.Root + resumingTrainer)
	for _, step := range pauses {
		paused := func() bool { return strings.Contains(p.Stdout(), fmt.Sprintf("step %d\n", step)) }
		if !rig.Eventually(3*rig.Patience, paused) {
			t.Fatalf("it does not reach step %d:\n%s", step, p.Stderr())
		}
		m.Run("gpurun -m 20G simjob alloc 20G").Exits(0).Says("borrower to save")
	}
	displaced := finish(p).Says("and 2 restarts").Omits("SIGKILL")
	equal(t, "the steps and the weights", displaced.Stdout, alone.Stdout)
}

func TestTheRecipeForResumingQuotesTheTrainer(t *testing.T) {
	trainer, err := os.ReadFile(rig.Root + resumingTrainer)
	rig.Must(t, err)
	page, err := os.ReadFile(rig.Root + "/docs/lending.md")
	rig.Must(t, err)
	recipe := regexp.MustCompile(`(?s)# The recipe starts here\.(.*)\n# The recipe ends`).FindSubmatch(trainer)[1]
	indented := strings.ReplaceAll(string(recipe), "\n", "\n    ")
	equal(t, "the page has it", strings.Contains(string(page), indented), true)
}
