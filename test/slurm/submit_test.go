//go:build slurm

package slurm

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/test/rig"
)

// A login is a user on a host with no driver. Only jobs get one, from the task prolog.
type login struct {
	cluster
	home string
}

func newLogin(t *testing.T, settings ...string) login {
	t.Parallel()
	return startLogin(t, settings...)
}

func startLogin(t testing.TB, settings ...string) login {
	l := login{cluster: cluster{rig.New(t, "first-minor 0\ngpu Card count=4"), rig.Root + "/testdata/slurm-up.sh "}, home: "home"}
	l.Write("driver", "#!/bin/sh\necho export LD_LIBRARY_PATH="+l.Dir+"\n")
	l.up("", append(settings, "TaskProlog="+l.Path("driver")))
	return l
}

func (l login) line(script string) string {
	name := fmt.Sprint("script", firstJob.Add(1))
	l.Write(name, "#!/bin/bash\nunset LD_LIBRARY_PATH\nexport HOME=$PWD/'"+l.home+"' PATH=$PWD:$PATH\n"+script+"\n")
	return l.asUser("./" + name)
}

func (l login) do(script string) rig.Result {
	l.T.Helper()
	return l.Run(l.line(script))
}

// give submits a job, and returns gpurun's ID for it.
func (l login) give(arguments string) string {
	l.T.Helper()
	return strings.TrimSpace(l.do("gpurun --slurm " + arguments).Exits(0).Stdout)
}

type run struct {
	EndedBy  string `json:"ended_by"`
	Restarts int
	Attempts []struct {
		EndedBy string `json:"ended_by"`
	}
	Cancelled bool
}

func (l login) runs(word string) []run {
	l.T.Helper()
	return rig.Decode[struct{ Runs []run }](l.T, l.do("gpurun history --json "+word).Exits(0).Stdout).Runs
}

func (l login) slurmID(name string) string {
	return strings.Fields(l.admin("squeue -h -t all -r -o %i -n " + name).Exits(0).Stdout)[0]
}

// settles waits until gpurun has heard of a job's end, sooner than `await` would.
func (l login) settles(word string) run {
	l.T.Helper()
	l.Await("the end of "+word, func() bool { return l.do("gpurun history --json "+word).Code == 0 })
	return l.runs(word)[0]
}

// launcherOf returns the gpurun of the job that does simjob's `ready name`.
func (l login) launcherOf(name string) proc.ID {
	l.T.Helper()
	keeper := rig.Parent(l.PID(name))
	return rig.Identify(rig.Parent(keeper))
}

// wrap puts a script in front of one of Slurm's commands.
func (l login) wrap(command, script string) { l.Write(command, "#!/bin/sh\n"+script+"\n") }

func TestASweepAndItsFollowers(t *testing.T) {
	l := newLogin(t)
	l.home = `h %j $(x) "`
	l.wrap("squeue", `[ "$SLURM_JOB_ID" ] || echo >>asked; exec /usr/bin/squeue "$@"`)
	// The bad run waits too: once it has failed, a follower is refused.
	l.Write("train", `#!/bin/sh
		echo "$1 $GPURUN_JOB_GPU_COUNT"
		simjob alloc 1G await go
		[ "$1" != bad -o -e mended ]`)
	l.do(`gpurun --slurm --dry-run --each x=1,2 --time-limit 4h ./train {x}`).Exits(0).Prints(`(?s)--time=240 .*--array=0-1.*# ./train 2`)
	l.give(`--name 'lr%j' -n 2 --time-limit 4h --max-running 2 --notify 'echo $GPURUN_EVENT >>events' --each 'x=$(id) %A,bad,c' ./train {x}`)
	l.give(`--name best --after 'lr%j' touch best`)
	l.give(`--name anyway --after-any 'lr%j' -n 0 --output 'a\%j.log' echo anyway`)
	first := l.slurmID(`'lr%j'`)
	l.admin("scontrol show job " + first).Prints(`(?s)ArrayTaskThrottle=2 JobName=lr%j.*TimeLimit=04:00:00.*gpu:2`)
	l.do("gpurun jobs anyway").Exits(0).Prints(l.slurmID("anyway") + ` .*Dependency`)
	l.do("gpurun update anyway --time-limit 1h").Exits(125).Says("scontrol")

	l.Write("asked", "")
	l.Write("go", "")
	l.do("gpurun await anyway").Exits(0)
	if asked := len(l.Read("asked")); asked > 1 {
		t.Errorf("await asked Slurm %d times", asked)
	}
	l.do(`gpurun await 'lr%j'`).Exits(1)
	l.do(`gpurun logs 'lr%j'`).Exits(0).Prints(`(?s)\$\(id\) %A 2\n.*memory freed.*bad 2\n.*c 2\n`)
	l.do(`gpurun logs anyway`).Exits(0).Prints("anyway\n")
	equal(t, "a follower of a failure", l.settles("best").EndedBy, "dependency")
	l.do(`gpurun --slurm --after 'lr%j' touch best`).Exits(75)
	equal(t, "it ran", l.Exists("best"), false)
	equal(t, "events", l.Read("events"), "start\nend\n")
	// These are counted apart, since a job's ID may begin with "a" too.
	l.do(`ls | grep -c '^a.*log'`).Prints("^1\n")
	l.do(`ls "$HOME"/.local/state/gpurun/{logs,sweeps} | grep -c 'r[0-9].log$\|^[0-9a-f]*\.json$'`).Prints("^3\n")

	l.Write("mended", "")
	l.do(`gpurun requeue --failed && gpurun await 'lr%j' best`).Exits(0)
	equal(t, "it ran after the requeue", l.Exists("best"), true)
}

func TestRefusalsLeaveNothing(t *testing.T) {
	l := newLogin(t, "MaxArraySize=4")
	l.do("gpurun --slurm --sbatch=--partition=none true").Exits(125).Says("(?i)invalid partition")
	l.do("gpurun --slurm -n 9 true").Exits(125).Says("configuration is not available")
	l.do("gpurun --slurm --each x=1..5 true {x}").Exits(125).Says("MaxArraySize")
	l.do("gpurun --slurm --devices 0 true").Exits(125).Says("--sbatch=--gres")
	l.do("gpurun --slurm -m 6G true").Exits(125).Says("whole GPUs")
	l.do("gpurun --slurm --dry-run -m auto --each x=1,2 true {x}").Exits(0).Prints("--gres=gpu:1")
	l.do("GPURUN_MIN_FREE=6G GPURUN_TIME_LIMIT=1h gpurun --slurm --dry-run --sbatch=--time=5 true").Exits(0).Prints("--time=5")
	l.do("gpurun --slurm no-such-program").Exits(127).Says("only the nodes")
	l.do("gpurun --slurm --output 'none/{x}' --each x=1 true").Exits(125).Says("--output")
	l.do("gpurun --slurm --report none/r true").Exits(125).Says("none/r")
	l.do("squeue -h; find $HOME -type f").Prints(`\A\z`)

	// The answer is lost, and the job is found.
	l.wrap("sbatch", `/usr/bin/sbatch "$@" >/dev/null; echo 'sbatch: error: Socket timed out on send/recv operation' >&2; exit 1`)
	l.do("gpurun await " + l.give("sh -c 'echo >>found'")).Exits(0)
	// It is not found, so it must not run.
	l.wrap("squeue", "exit 1")
	l.do("gpurun --slurm touch unseen").Exits(125).Says("Socket timed out")
	// It is submitted twice.
	l.wrap("sbatch", `s=$(cat); echo "$s" | /usr/bin/sbatch "$@" >/dev/null; echo "$s" | /usr/bin/sbatch "$@"`)
	l.do("gpurun await " + l.give("sh -c 'echo >>twice'")).Exits(0)
	l.Await("Slurm to be idle", func() bool { return l.admin("squeue -h").Stdout == "" })
	equal(t, "starts", fmt.Sprint(len(l.Read("found")), l.Exists("unseen"), len(l.Read("twice"))), "1 false 1")
}

func TestCancelGivesTheWholeGrace(t *testing.T) {
	l := newLogin(t, "KillWait=1")
	l.give("--name saver simjob block TERM alloc 1G ready up await-signal TERM sleep 3s ready saved")
	l.give("--name next --after saver true")
	sweep := l.give("--sbatch=--hold --each x=1..1000 true {x}")
	l.PID("up")
	l.do("gpurun jobs").Exits(0).Prints(sweep + ` .* \d+ +JobHeldUser`)
	l.do("gpurun cancel " + sweep + "r7").Exits(0).Says("cancelled 1 queued job")
	l.do("gpurun cancel " + sweep).Exits(0).Says("cancelled 999 queued jobs")
	l.do("gpurun cancel --all").Exits(0).Says("(?s)1 queued job.*1 running job")
	equal(t, "saved", l.Exists("saved"), true)
	equal(t, "left", l.admin("squeue -h -t pending,running").Stdout, "")
	runs := slices.Concat(l.runs("saver next"), l.runs(sweep))
	equal(t, "cancelled", len(slices.DeleteFunc(runs, func(r run) bool { return !r.Cancelled })), 1002)
	l.do("gpurun await saver").Exits(75)

	l.give("--sbatch=--hold true")
	l.give("--sbatch=--hold --each x=1..3 true {x}")
	l.do("gpurun cancel --queued").Exits(0).Says("cancelled 4 queued jobs")
	equal(t, "left", l.admin("squeue -h -t pending").Stdout, "")
}

func TestSlurmsRequeueIsAnotherAttempt(t *testing.T) {
	l := newLogin(t, "KillWait=20")
	l.Write("train", "#!/bin/sh\necho start $SLURM_RESTART_COUNT\n[ $SLURM_RESTART_COUNT ] || exec simjob block TERM alloc 1G ready up await-signal TERM\n[ -e failed ] || ! touch failed\n")
	l.give("--name job --retry 1 ./train")
	l.PID("up")
	waiter, id := l.Start(l.line("gpurun await job")), l.slurmID("job")
	l.admin("scontrol requeue " + id).Exits(0)
	l.startAgain(id)
	waiter.Wait().Exits(0)
	l.do("gpurun logs job").Prints(`(?s)start\n.*requeued.*start 1\n.*retry 1 of 1.*start 1\n`)
	equal(t, "attempts", fmt.Sprint(l.runs("job")[0].Attempts, l.runs("job")[0].Restarts), "[{request} {itself} {itself}] 2")
}

func TestAPreemptedStepThatExitsZeroIsNoSuccess(t *testing.T) {
	for mode, c := range map[string]struct{ graceTime, attempts string }{
		"CANCEL":  {"3600", "[{request}]"},
		"REQUEUE": {"0", "[{request} {itself}]"}, // the next start is not taken for preempted
	} {
		t.Run(mode, func(t *testing.T) {
			l := newLogin(t, "PreemptType=preempt/partition_prio", "PreemptMode="+mode, "KillWait=60",
				"'PartitionName=all Nodes=ALL Default=YES GraceTime="+c.graceTime+"'", "'PartitionName=urgent Nodes=ALL PriorityTier=2'")
			l.Write("train", "#!/bin/sh\n[ $SLURM_RESTART_COUNT ] || srun simjob block TERM ready up await-signal TERM\nexit 0\n")
			l.give("--name job --sbatch=-wn1 ./train")
			l.PID("up")
			id := l.slurmID("job")
			l.jobIs(l.submit("-p urgent -w n1 --gres=gpu:4", "true"), "COMPLETED")
			if mode == "REQUEUE" {
				l.startAgain(id)
			}
			equal(t, "attempts", fmt.Sprint(l.settles("job").Attempts), c.attempts)
			equal(t, "a success", l.do("gpurun await job").Code == 0, mode == "REQUEUE")
		})
	}
}

func TestWhatSlurmDropsHasNotSucceeded(t *testing.T) {
	l := newLogin(t, "KillWait=20")
	l.give("--name dropped --sbatch=--hold true")
	l.give("--name killed simjob ready killed hold")
	l.give("--name ended simjob block TERM ready ended await-signal TERM")
	l.give("--name follower --after killed --sbatch=--hold touch followed")
	l.PID("ended")

	// This is the cluster's configuration, with a controller that is not there.
	l.do(`sed 's/^ClusterName.*/&\nSlurmctldPort=17009\nMessageTimeout=1/' $SLURM_CONF >down.conf
		SLURM_CONF=$PWD/down.conf gpurun jobs`).Exits(0).Says("Unable to contact").Prints(`dropped +queued`)

	// Slurm forgets the dependency, and the job's gpurun dies with its node.
	l.admin("scontrol update Dependency= JobId=" + l.slurmID("follower")).Exits(0)
	rig.Must(t, l.launcherOf("killed").Signal(syscall.SIGKILL))
	l.admin("scancel " + l.slurmID("dropped") + " " + l.slurmID("ended")).Exits(0)
	equal(t, "killed", l.settles("killed").EndedBy, "lost")
	l.admin("scontrol release " + l.slurmID("follower")).Exits(0)
	l.do("gpurun await killed").Exits(125).Says("FAILED")
	l.do("gpurun await dropped").Exits(75)
	l.do("gpurun await ended").Exits(75)
	l.do("gpurun await follower").Exits(75)
	equal(t, "followed", l.Exists("followed"), false)

	l.give("--name onNode --sbatch=--no-requeue --sbatch=-wn1 --max-running 1 --each x=1..3 simjob ready node hold")
	onNode := l.launcherOf("node")
	l.admin("scontrol update NodeName=n1 State=down Reason=test").Exits(0)
	l.admin("scancel --state=pending --name=onNode").Exits(0)
	l.settles("onNode")
	// The node is only said to be down. Its gpurun is ended, and shows as running while it stores that.
	l.Await("the node's gpurun to end", func() bool { return !onNode.Alive() })
	l.do("gpurun jobs onNode").Prints(`(?s)r1 +1 +failed.*r3 +3 +cancelled`)
}

// Most of the limit is grace, so a job that is asked within the test's patience has had that.
func TestAJobIsAskedAWholeGraceBeforeTheLimit(t *testing.T) {
	for name, limit := range map[string]string{"as given": "11m", "as lowered with scontrol": "4h"} {
		t.Run(name, func(t *testing.T) {
			l := newLogin(t)
			l.give("--name job --grace 620 --time-limit " + limit + ` simjob block TERM alloc 1G ready up await-signal TERM ready asked await go`)
			id := l.slurmID("job")
			l.PID("up")
			l.admin("scontrol update TimeLimit=11 JobId=" + id).Exits(0)
			l.PID("asked")
			l.Write("go", "")
			l.do("gpurun await job").Exits(124).Says("time-limit")
		})
	}
}
