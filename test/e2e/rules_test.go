package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

// ruled starts a test on a machine whose house rules are in the file "rules".
func ruled(t *testing.T, description, rules string) *rig.Machine {
	t.Helper()
	m := machine(t, description)
	m.Write("rules", rules)
	return m.With("GPURUN_POLICY=" + m.Path("rules"))
}

func TestAUserKeepsToTheirShare(t *testing.T) {
	const rule = `\(max_gpus = 2 in /\S+/rules\)`
	m := ruled(t, "idle-4", "max_gpus = 2")
	users := twoUsers(m)
	ana, bo := users[0], users[1]
	ana.Run("gpurun -w -n 3 true").Exits(125).Says("may have 2 at once " + rule)
	ana.Run("gpurun -n all true").Exits(125).Says(rule)
	ana.Start("gpurun -m 2G simjob hold").Says("using")
	second := ana.Start("gpurun -x simjob await go").Says("using")

	ana.Run("gpurun -x true").Exits(75).Says("2 of the 2 .*" + rule)
	ana.Run("gpurun -m 23G").Exits(75).Says(rule)
	ana.Run("gpurun --wait-timeout 0.1 true").Exits(75).Says("gave up .*" + rule)
	ana.Run("gpurun -m 2G true").Exits(0) // on a card that she has
	waiter := enqueue(ana, "true").Says(rule)
	bo.Run("gpurun -x -n 2 true").Exits(0)
	m.Write("go", "")
	second.Wait().Exits(0)
	waiter.Wait().Exits(0)
}

func TestSimultaneousLaunchesKeepToTheShare(t *testing.T) {
	m := ruled(t, "idle-8", "max_gpus = 2")
	var all []*rig.Process
	for range 8 {
		all = append(all, m.Start("gpurun -x simjob hold"))
	}
	for _, p := range all {
		p.Says("using|max_gpus")
	}
	equal(t, "jobs", len(m.Status().Jobs), 2)
}

func TestNestedJobsCountOnce(t *testing.T) {
	m := ruled(t, "idle-4", "max_gpus = 2")
	m.Write("inner", `printf '[[gpus]]\ndevices = "0-3"\nusers = []\n' >>rules; gpurun -x true && gpurun -x -n 2 true`)
	m.Run("gpurun -x -n 2 sh inner").Exits(0)
}

func TestTheRulesLimitAJobsTime(t *testing.T) {
	m := ruled(t, "idle-1", "default_time_limit = '0.3s'\nmax_time_limit = '1h'")
	m.Run("gpurun simjob hold").Exits(124).Says(`using GPU 0 .*time limit of 0.3s \(default_time_limit = .* in /\S+/rules\)`)
	m.Run("gpurun --time-limit 0 simjob hold").Exits(124).Says("default_time_limit")
	m.Run("gpurun --time-limit 1m sleep 0.5").Exits(0).Omits("time limit")
	m.Run("gpurun -w --time-limit 2h true").Exits(125).Says(`max_time_limit = .* in /\S+/rules`)
	m.Run("gpurun -m 1G").Exits(0).Omits("time limit")
	m.With("SLURM_JOB_ID=7", "SLURM_STEP_ID=0", "CUDA_VISIBLE_DEVICES=0").Run("gpurun --time-limit 2h true").Exits(0)
	m.Write("rules", "max_time_limit = '0.3s'")
	m.Run("gpurun simjob hold").Exits(124).Says(`using GPU 0 .*\(max_time_limit`)
}

func TestCardsAreKeptForTheirPurpose(t *testing.T) {
	m := ruled(t, card+" count=3", "")
	users := twoUsers(m)
	ana, bo := users[0], users[1]
	m.Write("rules", fmt.Sprintf(`
		[[gpus]]
		devices = "2"
		max_time_limit = "30m"
		[[gpus]]
		devices = "1"
		users = ["%d"]
		until = 2999-01-30`, ana.UID))
	const short, aside = `GPU 2 is only for jobs with a time limit of 30m.*/rules\)`, `GPU 1 is set aside for \d+ until 2999-01-30 .*/rules\)`
	bo.Run("gpurun true").Exits(0).Says("using GPU 0")
	bo.Run("gpurun -n all true").Exits(0).Says("using GPU 0 ")
	bo.Run("gpurun -m 1G").Exits(0).Prints("CUDA_VISIBLE_DEVICES=0")
	bo.Run("gpurun --time-limit 30m true").Exits(0).Says("using GPU 2")
	ana.Run("gpurun true").Exits(0).Says("using GPU 1")
	bo.Run("gpurun -w -d 2 true").Exits(125).Says(short)
	ana.Run("gpurun -w -n 3 true").Exits(125).Says(short)
	bo.Run("gpurun -d 1 true").Exits(75).Says(aside)

	// It holds card 0 back from nobody, and starts when the rule goes.
	waiter := enqueue(bo, "-n 2 true").Says(aside)
	ana.Run("gpurun -x -n 2 true").Exits(0)
	m.Write("rules", "")
	waiter.Wait().Exits(0)
}

func TestWaitersTakeUpChangedRules(t *testing.T) {
	m := ruled(t, "idle-4", "max_gpus = 1")
	running := m.Start("gpurun -x simjob await go").Says("using")
	long := enqueue(m, "--time-limit 2h true")
	waiter := enqueue(m, "simjob hold")
	m.Write("rules", "max_gpus = 2\nmax_time_limit = '0.2s'\nidle_timout = '1h'")
	long.Says("max_time_limit")
	result := waiter.Wait().Exits(124)
	equal(t, "warnings", strings.Count(result.Stderr, "did you mean idle_timeout"), 1)
	m.Write("go", "")
	running.Wait().Exits(0)
	m.Write("rules", "")
	long.Wait().Exits(0)
}

func TestAMistakeInTheRulesStopsNothing(t *testing.T) {
	m := ruled(t, "idle-1", "max_gpu = 0\n[[gpus]]\ndevices = '9'\nusers = []")
	m.Run("gpurun true").Exits(0).Says("did you mean max_gpus").Says(`devices = "9"`)
	m.Run("gpurun -m 99G true").Exits(125).Says("did you mean max_gpus")
}

func TestAWaiterSaysByWhenItStarts(t *testing.T) {
	m := machine(t, card+" count=2")
	m.Start("gpurun -x -d 0 --time-limit 1h simjob hold").Says("using")
	m.Start("gpurun -x -d 1 simjob hold").Says("using")
	m.Start("gpurun -d 0 -w true").Says(`waiting for \S+'s job \w{8}; it starts by .*\d\d:\d\d if nobody else arrives`)
	said := untilItSays(m, `waiting for \S+'s job`, "gpurun -d 1 -w true")
	equal(t, "it guessed a time", strings.Contains(said, "starts by"), false)
}
