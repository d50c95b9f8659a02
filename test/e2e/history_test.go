package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

type pastRun struct {
	Started  string        `json:"started"`
	Command  []string      `json:"command"`
	GPUs     []rig.UsedGPU `json:"gpus"`
	Seconds  float64       `json:"duration_seconds"`
	ExitCode int           `json:"exit_code"`
	Memory   string        `json:"memory"`
}

func runs(m *rig.Machine) []pastRun {
	return rig.Decode[struct {
		Runs []pastRun `json:"runs"`
	}](m.T, m.Run("gpurun history --json").Exits(0).Stdout).Runs
}

// train runs a job that holds its memory until gpurun has seen it.
func train(m *rig.Machine, line string) rig.Result {
	m.Run("rm -f top go")
	p := m.Start("gpurun " + line)
	m.PID("top")
	m.AwaitSample()
	m.Write("go", "")
	return p.Wait()
}

func TestMinFreeAuto(t *testing.T) {
	m := machine(t, card)
	m.Write("train.sh", "exec simjob alloc $1 ready top await go exit ${2:-0}")
	train(m, "-m auto sh train.sh 20G 1").Exits(1).Says("no earlier run shows this command's size; taking an idle GPU")
	train(m, "-m auto sh train.sh 5G").Exits(0).Says("taking an idle GPU")
	train(m, "-m auto sh train.sh 5G").Says("reserving 5.5 GiB, since this command has peaked at 5 GiB").Says("5.5 GiB reserved")
	train(m, "-m auto sh train.sh 1G").Says("no earlier run") // it is of another batch
	train(m, "-m auto sh train.sh 1G").Says("reserving 1.2 GiB")
	train(m, "sh train.sh 23G")
	train(m, "-m auto sh train.sh 23G").Exits(0).Says("no room to share")

	m.Start("gpurun simjob hold").Says("using")
	m.Run("gpurun -m auto sh -c true").Exits(75).Says("no idle GPU")
	m.With("GPURUN_HISTORY=off").Run("gpurun -m auto sh train.sh 1G").Exits(75).Says("turned off")

	all := runs(m)
	equal(t, "runs", len(all), 7)
	equal(t, "the first", fmt.Sprint(all[0].Command, *all[0].GPUs[0].Peak/gib, all[0].ExitCode, all[0].Memory), "[sh train.sh 20G 1] 20 1freed")
	m.Run("gpurun history -n 1").Prints(`\ASTARTED.*\n.* 0 +[\d.]+s +23 GiB +0 freed +sh train.sh 23G\n\z`)
}

func TestAutoLearnsFromOtherArgumentsWithinABatch(t *testing.T) {
	m := unattended(t, "idle-4")
	m.Write("train.sh", "exec simjob alloc $1 ready $2 await $3")
	train(m, "sh train.sh 1G top go")
	m.Run("rm top go")
	first := detach(m, "-m auto sh train.sh 5G top go")
	m.PID("top")
	m.AwaitSample()
	detach(m, "-m auto sh train.sh 5G long end")
	m.PID("long")
	m.Write("go", "")
	m.Run("gpurun await " + first).Exits(0)
	m.Run("gpurun logs " + first).Prints("no earlier run")
	m.Run("gpurun -m auto sh train.sh 4G late go").Exits(0).Says("reserving 5.5 GiB, since this script, with other arguments,")
}

func TestHistoryIsPrivateAndSurvivesItsWriters(t *testing.T) {
	m := machine(t, "idle-4").With("XDG_STATE_HOME=" + t.TempDir())
	m.Shell("for i in $(seq 16); do gpurun -q true & done; wait").Exits(0)
	equal(t, "runs", len(runs(m)), 16)
	dir := filepath.Join(m.Env[len(m.Env)-1][len("XDG_STATE_HOME="):], "gpurun", "history")
	m.Run("find " + filepath.Dir(dir) + " -perm /077").Exits(0).Omits(".")

	rig.Must(t, os.WriteFile(filepath.Join(dir, "20990101T000000.000000-a-b-c.json"), []byte(`{"version":1,"id":"cut sh`), 0o600))
	m.Run("gpurun history").Exits(0).Says("skipped 1 damaged record")
	m.With("GPURUN_HISTORY=off").Run("gpurun true").Exits(0)
	equal(t, "runs", len(runs(m)), 16)
}

func TestAFullOrMissingHomeNeverFailsAJob(t *testing.T) {
	m := machine(t, card)
	m.With("HOME=/nonexistent/\x01", "XDG_STATE_HOME=/proc/none").Run("gpurun true").Exits(0).Omits("history")
	m.Run("env -u HOME gpurun -v true").Exits(0).Says("not in the history")
	m.NeedNamespaces()
	m.Run("unshare --mount sh -c 'mkdir home && mount -t tmpfs -o size=8k none home && for i in 1 2 3 4; do gpurun -q echo $i || exit; done; gpurun history'").
		Exits(0).Prints(`echo 1\n.*echo 2\n(.* 0 - +-\n){2}\z`).Omits("damaged")
}
