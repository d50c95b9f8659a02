//go:build recipes

package recipes

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

// Each trainer is displaced between two steps, in the middle of a save, and in the middle
// of a save that never ends. testdata/trainers/moments.py has those moments.
func TestTrainersThatBorrow(t *testing.T) {
	t.Parallel()
	const steps, savesEvery, moments = 400, 100, 3
	alone := rig.RecipeIn(t, "lending.md", "--preemptible python")
	ranks := strings.Replace(rig.RecipeIn(t, "lending.md", "--preemptible -n 2"), "=gpu", "=2", 1)
	for name, c := range map[string]struct{ command, recipe string }{
		"lightning":    {alone, rig.RecipeIn(t, "lending.md", "ModelCheckpoint(")},
		"transformers": {alone, rig.RecipeIn(t, "lending.md", "TrainingArguments(")},
		"torchrun":     {ranks, rig.Recipe(t, "def ignore_sigterm") + "\n" + rig.Recipe(t, "sigterms = []")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := rig.New(t, "gpu Card total=24G count=2").WithPython().With("OMP_NUM_THREADS=1", "HF_HUB_OFFLINE=1", "DO_NOT_TRACK=1")
			m.NeedToRun(rig.Offline)
			rig.Must(t, os.CopyFS(m.Dir, os.DirFS("testdata/trainers")))
			m.Write("train.py", m.Read("with_"+name+".py")+"\n"+c.recipe+"\n")
			m.Run(rig.Offline + c.command).Exits(0)
			launcher := rig.Identify(m.Status().Jobs[0].PID)
			t.Cleanup(func() { _ = launcher.Signal(syscall.SIGTERM) })
			await := func(what string, condition func() bool) {
				if rig.Eventually(3*rig.Patience, func() bool { return condition() || !launcher.Alive() }); !condition() {
					t.Fatalf("it does not reach %s:\n%s", what, m.Run(rig.Offline+"gpurun logs").Stdout)
				}
			}

			for moment := 1; moment <= moments; moment++ {
				file := fmt.Sprint("moment.", moment)
				await(file, func() bool { return m.Exists(file) })
				m.Run(rig.Offline + "gpurun -n 2 -x true").Exits(0).Says("borrower to save")
			}
			await("its end", func() bool { return !launcher.Alive() })

			log := m.Run(rig.Offline + "gpurun logs").Prints(`the job has 2m\w* to save`).Prints(`exit 0 after .* 3 restarts.*freed\n\z`).Stdout
			logged := loggedSteps(log)
			// Only the save that was cut short costs steps. Transformers may repeat one at each stop.
			if repeated := len(logged) - steps; repeated < savesEvery-moments || repeated > savesEvery+moments {
				t.Errorf("%d steps were repeated:\n%s", repeated, log)
			}
			equal(m, "the last step", logged[len(logged)-1], steps)
			equal(m, "steps in the log", len(slices.Compact(slices.Sorted(slices.Values(logged)))), steps)
			equal(m, "survivors", survivors(m), nil)
		})
	}
}

// A progress bar may come before a step on its line.
func loggedSteps(log string) (steps []int) {
	for _, match := range regexp.MustCompile(`step (\d+)\n`).FindAllStringSubmatch(log, -1) {
		step, _ := strconv.Atoi(match[1])
		steps = append(steps, step)
	}
	return steps
}
