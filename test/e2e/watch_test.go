package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

type listedJob struct {
	ID, Name, State string
	Attempts        int
	Parameters      map[string]string
	Why             *string
	LastLine        *string `json:"last_line"`
}

func listed(m *rig.Machine, words string) []listedJob {
	m.T.Helper()
	return rig.Decode[struct{ Jobs []listedJob }](m.T, m.Run("gpurun jobs --json "+words).Exits(0).Prints(`"schema": 1`).Stdout).Jobs
}

// states returns the first letter of each job's.
func states(m *rig.Machine, words string) (letters string) {
	for _, j := range listed(m, words) {
		letters += j.State[:1]
	}
	return letters
}

func awaitStates(m *rig.Machine, words, want string) {
	m.T.Helper()
	m.Await("the states "+want, func() bool { return states(m, words) == want })
}

// awaitTimeLeft waits for n running jobs with such a number of seconds left. A job may be
// at work before its start is on record.
func awaitTimeLeft(m *rig.Machine, n int, pattern string) {
	m.T.Helper()
	left := regexp.MustCompile(`"time_left_seconds": ` + pattern + `\b`)
	m.Await("the time left to be "+pattern, func() bool { return len(left.FindAllString(m.Run("gpurun status --json").Stdout, -1)) == n })
}

func TestJobsShowsASweepAndItsFailuresAreReadAndRequeued(t *testing.T) {
	m := unattended(t, "idle-1")
	m.Run("gpurun jobs").Exits(0).Says("no jobs")
	m.Write("train", `echo "first of $1"
		case $1 in
		oom) [ "$TOKEN" = new ] || { echo 'torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB'; exit 1; };;
		=2+3) printf '\033[31m=cmd\033[0m\a\n'; [ "$TOKEN" = new ] || exit 3;;
		slow) printf ' 10%%\r 20%%'; simjob ready up await go;;
		esac`)
	id := sweep(m.With("TOKEN=old"), "--name lr --each p=ok,oom,=2+3,slow,last sh train {p}")
	m.Ready("up", 1)
	// A run gives its GPU to the next before it counts as ended.
	awaitStates(m, "", "sffrq")

	m.Run("gpurun jobs").Exits(0).Prints(`^` + id + ` lr +running \[#+x+>+\.+\] +3/5 +2 +1 +\d\S*s$`).Omits(id + "r")
	m.Await("the output to reach the log", func() bool { return strings.Contains(m.Run("gpurun jobs lr").Stdout, "20%") })
	m.Run("gpurun jobs lr").Prints(`^ID +p +STATE +TRIES +GPU +TIME +PEAK +WHY +LAST LINE$`).
		Prints(`r2 oom +failed +1 0 .* gpu-oom .*torch.OutOfMemoryError`).Prints(`r3 =2\+3 +failed .* exit 3 .*=cmd\\a$`).
		Prints(`r4 slow +running .* 20%$`).Prints(`r5 last +queued +- +- +- +- +-[ -]+$`)
	m.Run("gpurun jobs lr --csv").Prints(`^id,name,sweep,p,state,`).Prints(`r3,lr,\w+,'=2\+3,failed,1,0,[\d.]+,\d*,3,,\w*,'=cmd`)
	runs := listed(m, "")
	equal(t, "run 2", fmt.Sprint(runs[1].Parameters, " ", *runs[1].Why, " ", runs[1].Attempts), "map[p:oom] gpu-oom 1")
	equal(t, "unknowns", fmt.Sprint(runs[2].Why, runs[4].LastLine, runs[4].Attempts), "<nil> <nil> 0")

	screen := m.Terminal("gpurun jobs lr --watch")
	screen.Expect("running", "succeeded", "gpu-oom", "Tried to allocate 2.00 GiB")
	screen.Resize(8, 80)
	screen.Expect("slow", "and 3 more")
	screen.Type("\x03")
	screen.Wait().DiesOf(syscall.SIGINT)

	m.Run("gpurun await lr --timeout 100ms").Exits(124).Says("1 running, 1 queued")
	m.Run("gpurun logs --failed -n 2 lr").Exits(0).Prints(`\A==> \w+r2 \(lr\) p=oom <==\n.+\n.+\n==> \w+r3 .*\n.+\n.+\n\z`)
	m.Run("gpurun logs --failed").Prints("first of oom").Omits("first of (ok|slow)")

	detach(m, "--name other -n 0 false")
	m.Run("gpurun await other --timeout 1m").Exits(1)
	m.Run("gpurun requeue --failed lr --env MISSING").Exits(125).Says("MISSING is not set")
	m.Run("gpurun requeue --failed lr -m 900G").Exits(125).Says("900 GiB")
	m.Write("go", "")
	m.With("TOKEN=new").Run("gpurun requeue --failed lr -m 3G --env TOKEN").Exits(0).Prints(`\A\w{8}\n\z`)
	m.Run("gpurun await lr").Exits(0)
	m.Run("gpurun requeue --failed lr").Exits(0).Omits(`^\w{8}$`)
	equal(t, "states", states(m, "lr other"), "sssssf")
	m.Run("gpurun jobs --json lr").Prints(`"reserved_bytes": 3221225472`)
}

func TestARunIsToldThatItsScriptHasChanged(t *testing.T) {
	m := unattended(t, "idle-1")
	first := detach(m, "simjob await go")
	for _, name := range []string{"a.sh", "b.sh", "data"} {
		m.Write(name, "echo old")
	}
	detach(m, "--name edited sh a.sh")
	detach(m, "--name saved sh b.sh data")
	sweep(m, "--name runs --max-running 1 --each s=b,a sh {s}.sh")
	m.Write("a.sh", "echo new")
	m.Write("b.sh", "echo old")
	m.Write("data", "more")
	m.Write("go", "")
	m.Run("gpurun await edited saved runs " + first).Exits(0)
	m.Run("gpurun logs edited").Prints(`note: a.sh changed after the job was queued`)
	m.Run("gpurun jobs edited").Prints(" changed +new ")
	m.Run("gpurun jobs saved").Omits("changed")
	m.Run("gpurun jobs runs").Prints(`r1 b .* - +old$`).Prints(`r2 a .* changed +new$`)
}

func TestUpdateChangesTheLimitOfARunningJob(t *testing.T) {
	m := unattended(t, "idle-1")
	m.Write("policy.toml", "max_time_limit = \"10h\"\n[[gpus]]\ndevices = \"0\"\nmax_time_limit = \"8h\"\n")
	// It is in the foreground, with no history, and only its own gpurun has the rules.
	job := m.With("GPURUN_HISTORY=off", "GPURUN_POLICY="+m.Path("policy.toml")).Start("gpurun --name night --time-limit 1h simjob ready up hold")
	m.Ready("up", 1)
	m.Run("gpurun update night --time-limit +4h").Exits(0).Says("time limit 5h")
	awaitTimeLeft(m, 1, `1[78]\d\d\d`)
	for options, want := range map[string]string{
		"--time-limit +6h":      `max_time_limit = "10h" in .*policy.toml`,
		"--time-limit 9h":       `GPU 0 is only for .* 8h or less .*policy.toml`,
		"--time-limit 0":        `must have a time limit.*policy.toml`,
		"--time-limit 1s -m 2G": "has already started",
		"--hold":                "has already started",
		"--max-running 2":       "for a whole sweep",
		"":                      "say what to change",
	} {
		m.Run("gpurun update night " + options).Exits(125).Says(want)
	}
	m.AsNewUser().Run("gpurun update " + m.Status().Jobs[0].ID + " --time-limit 1s").Exits(125).Says("not yours")
	equal(t, "the job runs", job.Running(), true)
	m.Run("gpurun update night --time-limit 1ms").Exits(0).Says("used up already")
	job.Wait().Exits(124).Says("time limit of 0")
}

func TestUpdateHoldsAndResizesJobsThatWait(t *testing.T) {
	m := unattended(t, "idle-1")
	m.Write("policy.toml", `max_time_limit = "10h"`)
	detach(m, "--name first -m 16G simjob await go")
	detach(m.With("GPURUN_POLICY="+m.Path("policy.toml")), "--name second -m 16G simjob ready up await end")
	detach(m, "--name third true")
	detach(m, "--name cpu -n 0 --after first true")
	m.Run("gpurun update third second --time-limit 11h").Exits(125).Says("max_time_limit.*policy.toml").Says("nothing was changed")
	m.Run("gpurun update second -m 900G").Exits(125).Says("900 GiB")
	m.Run("gpurun update third --time-limit +1h").Exits(125).Says("no time limit")
	m.Run("gpurun update third cpu --hold").Exits(0).Says("2 jobs")
	equal(t, "states", states(m, "first second third cpu"), "rqhh")

	m.Run("gpurun update second -m 2G --time-limit 2h").Exits(0)
	m.Ready("up", 1)
	awaitTimeLeft(m, 1, `7\d\d\d`)
	m.Run("gpurun status --json").Prints(`"held": "held"`)
	m.Write("go", "")
	m.Write("end", "")
	m.Run("gpurun await first second").Exits(0)
	m.Run("gpurun await third cpu --timeout 1500ms").Exits(124).Says("2 queued")
	m.Run("gpurun update third cpu --release").Exits(0)
	m.Run("gpurun await third cpu").Exits(0)
	m.Run("gpurun update third --hold").Exits(125)

	m.Run("gpurun await $(gpurun requeue second)").Exits(0)
	m.Run("gpurun jobs second --json").Prints(`"reserved_bytes": 2147483648`)
}

func TestUpdateSteersAWholeSweep(t *testing.T) {
	m := unattended(t, "idle-4").With("GPURUN_DEVICES=0,1")
	id := sweep(m, "--name lr --time-limit 1h --each n=1..12 simjob ready up await go{n}")
	m.Ready("up", 2)
	m.Run("gpurun update lr --hold --time-limit +1h").Exits(0).Says("12 jobs")
	equal(t, "states", states(m, "lr"), "rrhhhhhhhhhh")
	m.Run("gpurun update lr -m 900G").Exits(125).Says("900 GiB")
	m.Run("gpurun update " + id + "r12 --release").Exits(125).Says("only with its sweep")
	m.Write("go1", "")
	awaitStates(m, "lr", "srhhhhhhhhhh")

	// All would fit now, and eight of them were queued before the limit came.
	m.Run("gpurun update lr --release -m 1G --max-running 2").Exits(0)
	m.Ready("up", 3)
	m.Run("gpurun await lr --timeout 1500ms").Exits(124).Says("2 running")
	m.Write("go2", "")
	awaitStates(m, "lr", "ssrrqqqqqqqq")
	m.Run("gpurun update lr --max-running 10").Exits(0)
	m.Ready("up", 12)
	awaitTimeLeft(m, 10, `7\d\d\d`)
}
