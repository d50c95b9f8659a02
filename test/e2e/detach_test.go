package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

// A storedRun is a run in `gpurun history --json`.
type storedRun struct {
	ID        string   `json:"id"`
	Name      string   `json:"name"`
	ExitCode  int      `json:"exit_code"`
	EndedBy   string   `json:"ended_by"`
	Cancelled bool     `json:"cancelled"`
	Waited    *float64 `json:"waited_seconds"`
	Log       string   `json:"log"`
}

func storedRuns(m *rig.Machine, options string) []storedRun {
	m.T.Helper()
	return rig.Decode[struct {
		Runs []storedRun `json:"runs"`
	}](m.T, m.Run("gpurun history --json "+options).Exits(0).Stdout).Runs
}

// fates returns "name:ended_by:exit_code" for each run, sorted.
func fates(m *rig.Machine, options string) string {
	m.T.Helper()
	var all []string
	for _, r := range storedRuns(m, options) {
		all = append(all, fmt.Sprintf("%s:%s:%d", r.Name, r.EndedBy, r.ExitCode))
	}
	return strings.Join(slices.Sorted(slices.Values(all)), " ")
}

// detach returns the job's ID. Its gpurun does not outlive the test.
func detach(m *rig.Machine, line string) string {
	m.T.Helper()
	id := strings.TrimSpace(m.Run("gpurun --detach " + line).Exits(0).Prints(`\A[0-9a-f]{8}\n\z`).Stdout)
	m.T.Cleanup(func() { m.Run("gpurun cancel " + id) })
	return id
}

// unattended is a machine as a throw-away user sees it, since these tests cancel.
func unattended(t *testing.T, description string) *rig.Machine {
	t.Helper()
	return machine(t, description).AsNewUser()
}

func launcherOf(m *rig.Machine, id string) int {
	status := m.Status()
	all := slices.Concat(status.Jobs, status.Queue)
	return all[slices.IndexFunc(all, func(j rig.Job) bool { return j.ID == id })].PID
}

func TestASweepOutlivesItsTerminal(t *testing.T) {
	m := unattended(t, "idle-1")
	m.Write("train", `echo "training $1"; echo "$1" >>order; simjob alloc 2G await go; [ $1 != 0.01 ] || [ -e mended ]`)
	term := m.Prompt("bash")
	term.Enter("for lr in 0.1 0.01 0.001; do gpurun --detach --name lr-$lr -m auto sh train $lr; done")
	term.Enter("gpurun --detach --name best --after 'lr-*' cat order; echo queued:$?")
	term.Expect("queued:0")
	t.Cleanup(func() { m.Run("gpurun cancel --all") })
	term.HangUp()
	term.Wait()
	m.Write("go", "")

	m.Run("gpurun await 'lr-*' best").Exits(1).Says(`job \w{8} \(lr-0.01\) failed with status 1`)
	equal(t, "failures", fates(m, "--failed"), "best:dependency:75 lr-0.01:itself:1")
	m.Run("gpurun logs lr-0.1").Prints(`gpurun: using GPU 0.*\ntraining 0.1\n` + endLine + ` after.*freed\n\z`)
	m.Run("gpurun logs").Prints(`\(lr-0.01\) failed with status 1, so this one was not started`)

	m.Write("mended", "")
	m.Run("gpurun requeue --failed --dry-run").Prints(`lr-0.01 .*\n.* best `).Omits(`lr-0\.1 |lr-0\.001`)
	m.Run("gpurun requeue --failed").Exits(0).Prints(`\A(\w{8}\n){2}\z`)
	m.Run("gpurun await best").Exits(0)
	m.Run("gpurun logs best").Prints(`^0.1\n(0.01\n0.001|0.001\n0.01)\n0.01\n`)
	m.Run("gpurun requeue --failed").Exits(0).Omits(`^\w{8}$`)
}

func TestDetachedJobsKeepTheirOrder(t *testing.T) {
	m := unattended(t, "idle-1")
	detach(m, "simjob await go")
	for i := range 5 {
		detach(m, fmt.Sprintf("sh -c 'echo %d >>order'", i))
	}
	m.Write("go", "")
	m.Run("gpurun await --all").Exits(0)
	equal(t, "order", m.Read("order"), "0\n1\n2\n3\n4\n")
}

func TestADetachedJobHoldsNothingOfItsCaller(t *testing.T) {
	m := unattended(t, "idle-1")
	t.Cleanup(func() { m.Run("gpurun cancel --all") })
	p := m.StartShell(`id=$(gpurun --detach simjob ready top hold 2>&1 7>&1 </dev/zero); echo "[$id]"; simjob ready returned hold`)
	m.PID("returned")
	p.KillGroup()
	p.Wait().Prints(`^\[\w{8}\]$`)
	top := m.PID("top")
	m.Run(fmt.Sprintf("sh -c 'readlink /proc/%d/fd/[012]; tr \\\\0 \\\\n </proc/%[1]d/environ'", top)).
		Prints(`\A/dev/null\npipe:.*\npipe:.*\n`).Omits("GPURUN_DETACHED")
	equal(t, "it lives", alive(top), true)
	m.Run("find " + m.Dir + "/home" + fmt.Sprint(m.UID) + " -perm /077").Omits(".")
}

func TestDetachChecksWhatItCan(t *testing.T) {
	m := unattended(t, "idle-1")
	for line, want := range map[string]struct {
		code int
		says string
	}{
		"gpurun --detach no-such-program":                    {127, "command not found"},
		"gpurun --detach -m 99G true":                        {125, "99 GiB"},
		"gpurun --detach --after nobody true":                {125, `there is no job "nobody"`},
		"gpurun --detach --output missing/log true":          {125, "no such file"},
		"gpurun --detach --output . true":                    {125, "not a plain file"},
		"gpurun --detach --report missing/r true":            {125, "cannot write the report"},
		"gpurun --output log true":                           {125, "needs --detach"},
		"gpurun --detach":                                    {125, "needs a command"},
		`gpurun --name "$(printf 'a\033b')" true`:            {125, "printable"},
		"gpurun --name " + strings.Repeat("é", 65) + " true": {125, "64 characters"},
		"env GPURUN_HISTORY=off gpurun --detach true":        {125, "history is turned off"},
		"env XDG_STATE_HOME=/proc/none gpurun --detach true": {125, "cannot store the job"},
		"env SLURM_JOB_ID=7 gpurun --detach true":            {125, "Slurm job"},
		"env GPURUN_HISTORY=off gpurun -q env -u GPURUN_JOB_ID -u GPURUN_HISTORY gpurun --detach true": {125, "the gpurun job that this runs in"},
	} {
		m.Run(line).Exits(want.code).Says(want.says).Omits(`^\w{8}$`)
	}
	m.Run("find . -path '*/gpurun/*' -type f ! -name lock").Omits(".")
}

func TestOutputIsAppendedTo(t *testing.T) {
	m := unattended(t, "idle-1")
	m.Write("out", "earlier\n")
	m.Run("gpurun await " + detach(m, "--output out sh -c 'echo one; echo two >&2'")).Exits(0)
	m.Run("gpurun logs").Prints(`\Aearlier\ngpurun: using.*\none\ntwo\n` + endLine)
	equal(t, "log", storedRuns(m, "")[0].Log, m.Path("out"))
}

func TestLogsFollowsAJobFromTheQueue(t *testing.T) {
	m := unattended(t, "idle-1")
	detach(m, "simjob await first")
	detach(m, "simjob say begun await second say done")
	p := m.Start("gpurun logs -f")
	m.Await("the queue's line", func() bool { return strings.Contains(p.Stdout(), "#1 in line") })
	m.Write("first", "")
	m.Await("the job's line", func() bool { return strings.Contains(p.Stdout(), "begun") })
	m.Write("second", "")
	p.Wait().Exits(0).Prints(`^done\n` + endLine)
}

func TestAwaitOnATerminal(t *testing.T) {
	m := unattended(t, "idle-1")
	m.Run("gpurun --name a true")
	m.Run("gpurun --name b sh -c 'exit 7'")
	detach(m, "--name c simjob ready top await go")
	detach(m, "--name d true")
	term := m.Terminal("gpurun await '?'")
	term.Expect("1 done, 1 failed, 1 running, 1 queued")
	term.Type(rig.CtrlC)
	term.Wait().DiesOf(syscall.SIGINT)
	m.Write("go", "")
	m.Run("gpurun await c d").Exits(0).Omits(".")
	m.Run("gpurun await '*'").Exits(7)
	m.Run("gpurun await nobody").Exits(125)
	m.Run("gpurun -q gpurun await --all").Exits(0)
}

func TestAfter(t *testing.T) {
	m := unattended(t, "idle-4")
	const saves = "simjob block TERM ready top await-signal TERM"
	detach(m, "--name 'a, b' "+saves)
	detach(m, "--name c simjob await go")
	m.PID("top")
	follower := m.Start("gpurun -n 4 --after 'a, b' --after c touch ran").Says("waits for")
	m.Run("gpurun -x -n 2 true").Exits(0)
	m.Run("gpurun cancel 'a, b'").Exits(0)
	follower.Wait().Exits(75).Says(`\(a, b\) was cancelled`)
	m.Run("gpurun await 'a, b'").Exits(75)
	m.Run("gpurun --detach --after 'a, b' touch ran").Exits(75).Says("was cancelled")
	m.Run("gpurun requeue --failed --dry-run").Omits("a, b")
	outer := m.Start("gpurun --name outer simjob await listed exec gpurun --after outer touch ran")
	awaitLive(m, 2)
	m.Write("listed", "")
	outer.Wait().Exits(125).Says("cannot end first")
	equal(t, "ran", m.Exists("ran"), false)

	follower = m.Start("gpurun --after c touch ran").Says("waits for")
	m.Write("go", "")
	follower.Wait().Exits(0)
}

func TestNoJobVanishes(t *testing.T) {
	m := unattended(t, "idle-1")
	running := detach(m, "--name running simjob mark job ready top await go")
	queued := detach(m, "--name queued true")
	m.PID("top")
	foreground := m.Start("gpurun --name foreground -w true").Says("in line")
	awaitLive(m, 3)
	foreground.Signal(syscall.SIGKILL)
	signal(launcherOf(m, queued), syscall.SIGKILL)
	signal(launcherOf(m, running), syscall.SIGKILL)

	m.Run("gpurun await '*'").Exits(125).Says("was lost")
	equal(t, "runs", fates(m, ""), "foreground:lost:125 queued:lost:125 running:lost:125")
	equal(t, "a survivor", m.Lives("job"), false)
	m.Run("gpurun requeue foreground").Exits(125).Says("not detached")
	m.Write("go", "")
	m.Run("gpurun requeue --failed").Exits(0).Prints(`\A(\w{8}\n){2}\z`)
	m.Run("gpurun await running queued").Exits(0)
}

func TestJobsOfOtherHostsAndContainers(t *testing.T) {
	m := machine(t, "idle-4")
	m.NeedNamespaces()
	if _, err := os.Stat("/etc/machine-id"); err != nil {
		t.Skip("there is no machine ID to mount another over")
	}
	// A place is a container with a host name, a machine ID and a boot ID of its own.
	at := func(host, machineID, boot string) string {
		m.Write("id"+machineID, strings.Repeat(machineID, 32)+"\n")
		m.Write("boot"+boot, "00000000-0000-4000-8000-00000000000"+boot+"\n")
		setup := fmt.Sprintf("hostname %s && mount --bind id%s /etc/machine-id && mount --bind boot%s /proc/sys/kernel/random/boot_id", host, machineID, boot)
		return rig.Container + "--uts sh -c '" + setup + ` && "$@"' sh `
	}
	here := at("lab1.example.org", "a", "1")
	m.Write("hold", "gpurun --detach --name $1 simjob mark $1.mark ready $1 hold && simjob hold")
	var places []*rig.Process
	for name, place := range map[string]string{"container": here, "rebooted": at("lab1", "a", "2"), "twin": at("lab1", "b", "3"), "clone": at("lab2", "a", "4")} {
		places = append(places, m.Start(place+"sh hold "+name))
		m.PID(name)
	}
	m.Run(here + "gpurun history").Says("no runs yet")
	for _, p := range places {
		// A container's first process is the last to go.
		first := p.Child("sh")
		p.Signal(syscall.SIGKILL)
		m.Await("the container to end", func() bool { return !first.Alive() })
	}
	m.Run(here + "gpurun await container rebooted").Exits(125).Says("was lost")
	m.Run(here + "gpurun history twin clone").Omits("lost")
	m.Run(here + "gpurun cancel twin").Exits(125).Says("cancel --gone-host lab1")
	m.Run(here + "gpurun cancel --gone-host lab1").Exits(0).Says(`\(twin\) now counts as lost`).Omits("clone")
	m.Run(here + "gpurun await twin").Exits(125).Says("was lost")
	m.Run(here + "gpurun requeue --failed --dry-run").Prints("rebooted").Says("of other hosts.*twin")
}

func TestRequeueIsTheSameJob(t *testing.T) {
	m := unattended(t, "idle-4")
	t.Cleanup(func() { m.Run("gpurun cancel --all") })
	m.Write("job", `{ pwd; umask; printf '%s\n' "$1" "$TOKEN" $CUDA_VISIBLE_DEVICES; } >>../seen; exit 3`)
	m.Shell(`mkdir sub && cd sub && umask 027 && TOKEN=s3cret$'\xff' GPURUN_DEVICES=1 gpurun --detach --name j sh ../job $'a\nb\xfe'`).Exits(0)
	m.Run("gpurun await j").Exits(3)
	first := m.Read("seen")
	m.With("TOKEN=other").Run("gpurun requeue j").Exits(0)
	m.Run("gpurun await j").Exits(3)
	equal(t, "what it saw", m.Read("seen"), first+first)
	for _, command := range []string{"history", "history --json", "history j", "requeue --failed --dry-run", "logs", "status --json"} {
		m.Run("gpurun " + command).Exits(0).Omits("s3cret")
	}

	m.Run("rmdir sub")
	m.Run("gpurun requeue j").Exits(125).Says("its directory")
}

func TestNotify(t *testing.T) {
	m := machine(t, "idle-1")
	const command = `--notify 'cat >"$GPURUN_EVENT.json"; echo $GPURUN_EVENT $GPURUN_NOTIFY >>events; echo noise; exit 9' `
	m.Run("gpurun --name '$(touch pwned)' " + command + "sh -c 'echo out; exit 3'").Exits(3).
		Prints(`\Aout\n\z`).Says("^noise$").Says("--notify command exited with status 9")
	equal(t, "events", m.Read("events"), "start\nend\n")
	m.Run("cat start.json").Prints(`"exit_code": null`).Prints(`"index": 0`).Prints(`"name": "\$\(touch pwned\)"`)
	equal(t, "the end", m.Report("end.json").ExitCode, 3)
	equal(t, "pwned", m.Exists("pwned"), false)

	m.Run("gpurun -m 99G " + command + "true").Exits(125)
	equal(t, "a refusal", m.Report("end.json").ExitCode, 125)
	m.With("GPURUN_NOTIFY=gpurun -q -x touch $GPURUN_EVENT.free").Run("gpurun -x true").Exits(0)
	equal(t, "it holds no claim", m.Exists("end.free"), true)
}

func TestANotifyCommandThatHangsIsEnded(t *testing.T) {
	m := machine(t, "idle-1")
	p := m.Start(`gpurun --notify '[ $GPURUN_EVENT = end ] || simjob mark told daemon [ setsid ready up hold ] hold' simjob await up exit 4`)
	p.Says("exit 4 after")
	m.Run("gpurun -x true").Exits(0)
	p.Wait().Exits(4).Says("ended after 30s").Omits("leftover")
	equal(t, "a survivor", m.Lives("told"), false)
}

func TestHistorySaysWhy(t *testing.T) {
	m := machine(t, "idle-1")
	long := strings.Repeat("x", 200)
	train(m, "--name fine -m 1G simjob busy 50 alloc 2G ready top await go say "+long)
	m.Run("gpurun --name slow --time-limit 0.1 simjob hold").Exits(124)
	m.Run("gpurun history").Prints(`fine +overrun .* say x{200}$`).Prints(`slow +time-limit .* 124 `)
	m.Run("gpurun history --failed").Omits("fine")
	m.Run("gpurun history --since 1h").Prints("fine")
	m.Run("gpurun history --since 1us").Omits("fine")
	m.Run("gpurun history fine").Prints(`^note +the job holds 2 GiB`).Prints(`^memory\n +2 GiB \| *#+$`).Prints(`^GPU busy\n +100% \|\n +\|\n +\| *#+$`)
	term := m.Terminal("gpurun history")
	term.Expect(`fine[^\r]{20,54}\.\.\.\r`)
}

func TestTheOutOfMemoryKillerIsNamed(t *testing.T) {
	m := machine(t, "idle-1")
	root, limit := "/sys/fs/cgroup/memory", "memory.limit_in_bytes"
	if _, err := os.Stat(root); err != nil {
		root, limit = "/sys/fs/cgroup", "memory.max"
	}
	dir, err := os.MkdirTemp(root, "gpurun-test-")
	if err != nil {
		t.Skipf("it takes a memory cgroup: %v", err)
	}
	t.Cleanup(func() { rig.Eventually(rig.Patience, func() bool { return os.Remove(dir) == nil }) })
	if err := os.WriteFile(filepath.Join(dir, limit), []byte("200M"), 0); err != nil {
		t.Skipf("it takes the memory controller: %v", err)
	}
	inside := fmt.Sprintf("echo $$ >%s/cgroup.procs && exec gpurun ", dir)
	m.Plain().Shell(inside + "dd if=/dev/zero of=big bs=1G count=1").DiesOf(syscall.SIGKILL).Says("out-of-memory killer ended the job")
	m.Plain().Shell(inside + "simjob raise KILL").DiesOf(syscall.SIGKILL).Omits("out-of-memory")
	m.Run("gpurun history").Prints("host-oom .* dd ")
}
