//go:build recipes

package recipes

import (
	"slices"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

func TestOptuna(t *testing.T) {
	const trials = 6
	m := machine(t).With("GPURUN_WAIT_TIMEOUT=5m")
	m.Write("trial.py", "from objective import objective\n"+rig.RecipeIn(t, "sweeps.md", "import optuna"))
	sweep := strings.Replace(rig.RecipeIn(t, "sweeps.md", "best-trial"), "1..100", "1..6", 1)
	p := start(m, "set -e\n"+sweep+"\ntrap 'gpurun logs tune; gpurun logs' EXIT; gpurun await --all")
	p.Ends(3 * rig.Patience)
	p.Wait().Exits(0).Prints(`"state": "COMPLETE"`)

	equal(m, "trials", len(lines(m, "gpus")), trials)
	var rates []string
	for _, line := range lines(m, "gpus") {
		gpu, rate, _ := strings.Cut(line, " ")
		equal(m, "a trial is on an allowed GPU", gpu == "2" || gpu == "3", true)
		rates = append(rates, rate)
	}
	slices.Sort(rates)
	equal(m, "different learning rates", len(slices.Compact(rates)), trials)
}
