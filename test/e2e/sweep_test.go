package e2e

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

// sweep returns the sweep's ID. Nothing of it outlives the test.
func sweep(m *rig.Machine, line string) string {
	m.T.Helper()
	m.T.Cleanup(func() { m.Run("gpurun cancel --all") })
	return strings.TrimSpace(m.Run("gpurun " + line).Exits(0).Prints(`\A[0-9a-f]{8}\n\z`).Stdout)
}

func sortedLines(m *rig.Machine, name string) string {
	return strings.Join(slices.Sorted(strings.FieldsSeq(m.Read(name))), " ")
}

func awaitNoProcess(m *rig.Machine) {
	m.T.Helper()
	m.Await("all of the user's processes to end", func() bool { return len(m.Processes()) == 0 })
}

// awaitFeederAtRest waits for a queue of so many entries, which stand for so many jobs. A run
// that has just been queued counts twice, until its feeder has heard so.
func awaitFeederAtRest(m *rig.Machine, entries, jobs int) {
	m.T.Helper()
	type status struct{ Queue []struct{ Runs int } }
	m.Await("the feeder to rest", func() bool {
		queue := rig.Decode[status](m.T, m.Run("gpurun status --json").Exits(0).Stdout).Queue
		counted := 0
		for _, entry := range queue {
			counted += entry.Runs
		}
		return len(queue) == entries && counted == jobs
	})
}

func TestASweepRunsInOrderAndItsFailuresAreRequeued(t *testing.T) {
	m := unattended(t, "idle-1")
	m.Write("train", `simjob await go; echo "$1/$GPURUN_PARAM_SEED" >>order; echo "said $1 {x}"; [ $1$2 != b2 ] || [ -e mended ]`)
	id := sweep(m, `--name lr --notify 'cat >$GPURUN_EVENT.json; echo $GPURUN_EVENT >>events' --output 'out/{lr}/{seed}' --each lr=a,b --each seed=1..6 sh train {lr} {seed}`)
	detach(m, `--name any --after-any lr -n 0 sh -c 'echo "[$CUDA_VISIBLE_DEVICES]" $(wc -l <order)'`)
	detach(m, "--name all --after "+id[:6]+" true")
	awaitFeederAtRest(m, 11, 13)
	m.Run("gpurun status").Prints(id + ` +lr .* 11 `).Omits(`^\* ` + id + `r([2-9]|1\d)`)
	m.Write("go", "")

	m.Run("gpurun await lr").Exits(1).Says(`job ` + id + `r8 \(lr\) failed with status 1`)
	equal(t, "order", strings.Join(strings.Fields(m.Read("order")), " "), "a/1 a/2 a/3 a/4 a/5 a/6 b/1 b/2 b/3 b/4 b/5 b/6")
	m.Run("gpurun logs " + id + "r7").Prints(`^said b \{x\}$`)
	m.Run("cat out/b/6").Prints("said b")
	m.Run("gpurun await any").Exits(0)
	m.Run("gpurun logs any").Prints(`^\[\] 12$`)
	m.Run("gpurun await all").Exits(75)
	awaitNoProcess(m)
	equal(t, "events", m.Read("events"), "start\nend\n")
	m.Run("cat end.json").Prints(`"exit_code": 1,`).Prints(`"succeeded": 11,\s+"failed": 1,`)

	m.Write("mended", "")
	m.Run("gpurun requeue --failed").Exits(0).Prints(`\A\w{8}r8\n\w{8}\n\z`)
	m.Run("gpurun await all " + id).Exits(0)
	equal(t, "runs", lines(m, "order"), 13)
}

func TestRequeueFinishesASweepAfterEverythingWasKilled(t *testing.T) {
	m := unattended(t, "idle-1")
	m.Write("train", `echo $1 >>started; [ $1 -lt 3 ] || simjob ready up await go`)
	id := sweep(m, "--each n=1..12 --max-running 2 sh train {n}")
	m.Ready("up", 1)
	for _, s := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL, syscall.SIGKILL} {
		for _, p := range m.Processes() {
			_ = p.Signal(s)
		}
	}
	awaitNoProcess(m)
	m.Write("go", "")

	m.Run("gpurun await " + id).Exits(125).Says("was lost")
	equal(t, "lost runs", strings.Count(fates(m, "--failed"), ":lost:125"), 10)
	again := m.Run("gpurun requeue --failed").Exits(0).Prints(`\A\w{8}\n\z`).Stdout
	m.Run("gpurun requeue --failed").Exits(0).Omits(`^\w{8}$`)
	m.Run("gpurun await " + again).Exits(0)
	m.Run("gpurun await " + id).Exits(0)
	equal(t, "starts", strings.Join(strings.Fields(m.Read("started")), " "), "1 2 3 3 4 5 6 7 8 9 10 11 12")
}

func TestALargeSweepCostsFewProcessesAndLeavesOthersTheirTurn(t *testing.T) {
	m := unattended(t, "idle-1")
	id := sweep(m, "--name big --each n=1..10000 simjob ready up await go{n}")
	m.Ready("up", 1)
	other := m.AsNewUser().Start("gpurun -w simjob ready other await done").Says("in line")
	awaitFeederAtRest(m, 10, 10000)
	m.Await("short-lived helpers to go, and 20 processes at most", func() bool { return len(m.Processes()) <= 20 })
	m.Run("gpurun status --brief").Prints("10000 queued")
	m.Write("go1", "")
	m.Ready("other", 1)
	equal(t, "runs before the other user's job", lines(m, "up"), 1)

	m.Run("gpurun cancel " + id + "r500").Exits(0).Says("cancelled 1 queued job")
	m.Run("gpurun await " + id + "r500").Exits(75)
	m.Run("gpurun cancel big").Exits(0).Says(`cancelled 999\d queued jobs`)
	m.Run("gpurun await big").Exits(75).Says("was cancelled")
	m.Run("gpurun requeue --failed").Exits(0).Omits(`^\w{8}$`)
	awaitNoProcess(m)
	m.Write("done", "")
	other.Wait().Exits(0)
}

func TestASweepLearnsItsSizeAndSharesCardAndCores(t *testing.T) {
	m := unattended(t, "idle-1")
	// The commands are all the same, and have no script to know them by.
	id := sweep(m, `-m auto --warm-up 0.1 --output log --each n=1..4 sh -c 'echo "$GPURUN_PARAM_N:$OMP_NUM_THREADS" >>threads
		[ $GPURUN_PARAM_N = 1 ] && exec simjob alloc 2G await seen; simjob alloc 2G ready up await go'`)
	awaitLog(m, "note:") // on idleness, which shows that the first run's memory was seen
	m.Write("seen", "")
	m.Ready("up", 3)
	m.Write("go", "")
	m.Run("gpurun await " + id).Exits(0)
	share := max(1, min(runtime.GOMAXPROCS(0), runtime.NumCPU())/4)
	equal(t, "threads", sortedLines(m, "threads"), fmt.Sprintf("1: 2:%d 3:%[1]d 4:%[1]d", share))
}

func TestASweepSitsOutAFaultAndKeepsToItsLimit(t *testing.T) {
	m := unattended(t, "idle-4")
	m.Write("train", `flock -n lock simjob ready up await go$1 || echo $1 >>beside`)
	id := sweep(m, "--max-running 1 --verify-timeout 1 --each n=1..4 sh train {n}")
	m.Ready("up", 1)
	m.Run("gpurun cancel " + id + "r3").Exits(0)
	m.Set("init unknown\n" + rig.Description("idle-4"))
	m.Write("go1", "")
	m.Await("the feeder to meet the fault", func() bool {
		return strings.Contains(m.Shell("cat $HOME/.local/state/gpurun/logs/"+id+".log").Stdout, "cannot queue the next run")
	})
	m.Set("idle-4")
	m.Write("go2", "")
	m.Write("go4", "")
	m.Run("gpurun await " + id + "r2 " + id + "r4").Exits(0)
	equal(t, "runs", lines(m, "up"), 3)
	equal(t, "runs beside another", m.Read("beside"), "")
}

func TestAPromotedSweepGoesFirstWithAllItsRuns(t *testing.T) {
	m := unattended(t, "idle-1")
	detach(m, "simjob await go")
	detach(m, "sh -c 'echo other >>order'")
	m.Write("train", `echo $1 >>order; [ $1 = 1 ] || simjob await fed`)
	id := sweep(m, "--each n=1..10 sh train {n}")
	awaitFeederAtRest(m, 10, 11)
	m.Run("gpurun promote " + id).Exits(0).Says("10 ")
	m.Write("go", "")
	m.Await("the feeder to leave", func() bool { return len(m.Records("aside")) == 0 })
	m.Write("fed", "")
	m.Run("gpurun await --all").Exits(0)
	equal(t, "order", strings.Join(strings.Fields(m.Read("order")), " "), "1 2 3 4 5 6 7 8 9 10 other")
}

func TestASweepThatFollowsAFailureNeverStarts(t *testing.T) {
	m := unattended(t, "idle-1")
	detach(m, "--name data -n 0 simjob await go exit 3")
	id := sweep(m, "--after data --each n=1..50 touch ran{n}")
	m.Write("go", "")
	m.Run("gpurun await " + id).Exits(75)
	equal(t, "runs that never started", strings.Count(fates(m, "--failed"), ":dependency:75"), 50)
}

func TestAJobWithNoGPUNeedsNoDriverAndCanBeCancelled(t *testing.T) {
	m := unattended(t, "idle-1").With("GPURUN_MIN_FREE=900G", "CUDA_VISIBLE_DEVICES=0")
	first := detach(m, "-n 0 simjob mark job daemon [ setsid hold ] ready up hold")
	second := detach(m, "-n 0 --after "+first+" true")
	m.Ready("up", 1)
	m.Run("gpurun status").Prints(first).Prints(second + ".*follows other jobs")
	m.Run("gpurun cancel --queued").Exits(0).Says("1 queued job").Omits("running")
	m.Run("gpurun cancel " + first).Exits(0).Says("1 running job")
	equal(t, "the job lives", m.Lives("job"), false)

	m.Set("init hang\n" + rig.Description("idle-1"))
	m.Run(`gpurun -n 0 sh -c 'echo "[${CUDA_VISIBLE_DEVICES-unset}]"'`).Exits(0).Prints(`^\[\]$`).Says("using no GPU")
}

func TestASweepIsCheckedBeforeAnythingStarts(t *testing.T) {
	m := unattended(t, "idle-1")
	m.Write("rows.csv", "\ufeffp;q\r\n$(touch x) it's;\"a\x1b\nb\"\r\n")
	m.Run("gpurun --dry-run --each-row rows.csv --each n=1,2 echo -p={p} {q} {}").Exits(0).Says("parameter n is used nowhere").
		Prints(`\AGPURUN_PARAM_N=1 echo '-p=\$\(touch x\) it'\\''s' \$'a\\x1b\\nb' '\{\}'\nGPURUN_PARAM_N=2 .*\n\z`)
	for line, want := range map[string]string{
		"--each n=1 env A=b bash -ec 'echo {n}'": `"\$GPURUN_PARAM_N"`,
		"--each n=1..100001 echo {n}":            "at most 100000 runs",
		"--each-row /dev/zero true":              "16 MiB",
		"--each n=1,2 -m 900G echo {n}":          "900 GiB",
		"--each n=1,2 --output no/{n} true":      "--output",
		"--each n=1":                             "needs a command",
		"--max-running 2 true":                   "needs --each",
		"-n 0 -m 2G true":                        "needs a GPU",
	} {
		m.Run("gpurun " + line).Exits(125).Says(want)
	}
	m.Run("gpurun --each p=true,no-such-program {p}").Exits(127)
	m.Shell("find $HOME -type f").Omits(`\.(json|log|plan)`)
}
