package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

// The job's log takes the last block, and so does whatever is freed afterwards.
func TestAJobThatFillsTheDiskKeepsItsResult(t *testing.T) {
	m := machine(t, "idle-1")
	m.NeedNamespaces()
	m.Write("script", `mkdir small && mount -t tmpfs -o size=256k none small && export XDG_STATE_HOME=$PWD/small
		gpurun --detach --name filler sh -c 'simjob await go; head -c 1M /dev/zero' >/dev/null
		gpurun --detach --name next --after filler touch ran >/dev/null
		touch go
		gpurun await filler next; echo "full: $?"
		gpurun --detach touch refused; echo "detach: $?"
		gpurun requeue --failed
		mount -o remount,size=2M small
		gpurun history; gpurun history filler`)
	m.Run(rig.Container + "sh script").Exits(0).Prints(`^full: 0\ndetach: 125$`).Says("no space left").Says("no detached job has failed").
		Prints(` filler .* 0 freed `).Prints(` next .* 0 freed `).Prints(`^note +\d+ KiB of the job's output is missing from its log: no space`)
	equal(t, "the follower ran", m.Exists("ran"), true)
	equal(t, "the refused job ran", m.Exists("refused"), false)
}

func TestAnInterruptedRequeueLeavesTheJobToRequeue(t *testing.T) {
	m := unattended(t, "idle-1")
	m.Run("gpurun await " + detach(m, "sh -c 'echo ran >>runs; exit 3'")).Exits(3)
	m.Set("init hang\n" + card)
	p := m.Start("gpurun requeue --failed")
	m.Await("the job to be stored", func() bool { return len(stored(m, "detached/*.json")) == 2 })
	p.Signal(syscall.SIGINT)
	p.Wait()
	m.Set(card)
	awaitNoProcess(m)
	equal(t, "runs", fates(m, ""), ":itself:3")
	equal(t, "what ran", m.Read("runs"), "ran\n")
	m.Run("gpurun requeue --failed --dry-run").Prints("echo ran")
}

func stored(m *rig.Machine, pattern string) []string {
	files, _ := filepath.Glob(m.Path("home*/.local/state/gpurun/" + pattern))
	return files
}

// awaitLive waits until the history has n live jobs. A job that is not detached gives its
// record only a moment, and then goes on without.
func awaitLive(m *rig.Machine, n int) {
	m.T.Helper()
	m.Await(fmt.Sprint(n, " live jobs in the history"), func() bool { return len(stored(m, "live/*.json")) == n })
}

func TestRequeuesAtOnceRunAJobOnce(t *testing.T) {
	m := unattended(t, "idle-4")
	t.Cleanup(func() { m.Run("gpurun cancel --all") })
	m.Run("gpurun await " + detach(m, "test -e mended")).Exits(1)
	m.Write("mended", "")
	m.Shell("for i in 1 2 3; do gpurun requeue --failed & done; wait; gpurun await --all").Exits(0).Prints(`\A\w{8}\n\z`)
}

func TestAJobIsNotRequeuedBesideItsOwnRequeue(t *testing.T) {
	m := unattended(t, "idle-4")
	t.Cleanup(func() { m.Run("gpurun cancel --all") })
	id := detach(m, "--name train sh -c 'test -e mended && simjob hold'")
	m.Run("gpurun await train").Exits(1)
	m.Write("mended", "")
	m.Shell("for word in train train " + id + "; do gpurun requeue $word & done; wait").Prints(`\A\w{8}\n\z`)
	m.Run("gpurun requeue " + id).Exits(125).Says("already queued or running again")
	m.With("GPURUN_STATE_DIR=" + m.Path("other")).Run("gpurun cancel train").Exits(125).Says("another GPURUN_STATE_DIR")
}

func TestAJobIsQueuedEvenIfItsIDCannotBePrinted(t *testing.T) {
	m := unattended(t, "idle-1")
	m.Shell("gpurun --detach true 1</dev/null").Exits(0).Says(`job \w{8} is queued, but`)
	m.Run("gpurun await --all").Exits(0)
	equal(t, "runs", fates(m, ""), ":itself:0")
}

func TestCtrlCEndsTheCopyOfALongLog(t *testing.T) {
	m := unattended(t, "idle-1")
	m.Run("gpurun await " + detach(m, "seq 100000")).Exits(0)
	m.Run("mkfifo pipe").Exits(0)
	p := m.Start("gpurun logs 1<>pipe")
	m.Run("head -c 1 pipe").Exits(0)
	p.Signal(syscall.SIGINT)
	p.Wait().DiesOf(syscall.SIGINT)
}

func TestALogIsTheFileThatOutputMeant(t *testing.T) {
	m := unattended(t, "idle-1")
	m.Shell("touch first second && ln -s first latest").Exits(0)
	m.Run("gpurun await " + detach(m, "--output latest echo hello")).Exits(0)
	m.Run("ln -sf second latest").Exits(0)
	m.Run("gpurun logs").Prints("^hello$")
	m.Shell("ulimit -f 100; gpurun logs >>first").Exits(125).Says("into itself")
}

func TestAFollowerOutlastsADeletedHistory(t *testing.T) {
	m := unattended(t, "idle-1")
	detach(m, "--name first simjob ready top await go")
	follower := m.Start("gpurun --after first true").Says("waits for")
	watcher := m.Start("gpurun logs -f")
	m.Await("the log", func() bool { return watcher.Stdout() != "" })
	m.PID("top")
	awaitLive(m, 2)
	rig.Must(t, os.RemoveAll(m.Path(fmt.Sprint("home", m.UID))))
	watcher.Wait().Exits(125).Says("not known")
	// The follower looks twice a second.
	equal(t, "it gave up", follower.Ends(rig.Patience/30), false)
	m.Write("go", "")
	follower.Wait().Exits(0)
}

func threadCount(pid int) int {
	tasks, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	return len(tasks)
}

// A waiter gives its spare threads up, and must not die of getting them back.
func TestAWaiterOutlastsItsUsersProcessLimit(t *testing.T) {
	m := machine(t, "idle-1").Plain()
	m.Start("gpurun -x simjob ready top await go")
	m.PID("top")
	user := m.AsNewUser()
	p := user.Start("gpurun -w touch ran").Says("in line")
	m.Await("it to give threads up", func() bool { return threadCount(p.PID) <= 8 })
	user.Run(fmt.Sprintf("prlimit --pid %d --nproc=1:", p.PID)).Exits(0)
	m.Write("go", "")
	p.Says("trying again until .*'ulimit -u'")
	user.Run(fmt.Sprintf("prlimit --pid %d --nproc=500:", p.PID)).Exits(0)
	p.Wait().Exits(0)
}

func TestAJobCancelledAtTheProcessLimitIsNotLost(t *testing.T) {
	m := unattended(t, "idle-1").Plain()
	detach(m, "simjob await go")
	id := detach(m, "--name queued true")
	m.Run(fmt.Sprintf("prlimit --pid %d --nproc=1:", launcherOf(m, id))).Exits(0)
	m.Run("gpurun cancel queued").Exits(0)
	equal(t, "runs", fates(m, ""), "queued:request:75")
	equal(t, "cancelled", storedRuns(m, "")[0].Cancelled, true)
}

func TestTheNotifyRecipes(t *testing.T) {
	const name = `it's "$(touch pwned)" \`
	t.Run("mail", func(t *testing.T) {
		m := machine(t, "idle-1")
		m.Write("mail", "#!/bin/sh\ncat >body; printf '%s\\n' \"$@\" >>mailed\n")
		m.Write("python", "#!/bin/sh\nexit 3\n")
		m = m.With("USER=ana")
		m.Shell("PATH=$PWD:$PATH; " + rig.RecipeIn(t, "unattended.md", "mail -s")).Exits(0)
		m.Await("the mail", func() bool { return strings.HasSuffix(m.Read("mailed"), "ana\n") })
		equal(t, "mail's arguments", m.Read("mailed"), "-s\ngpurun: a job has ended\nana\n")
		equal(t, "the report", m.Report("body").ExitCode, 3)
	})
	t.Run("webhook", func(t *testing.T) {
		m := machine(t, "idle-1")
		m.Need("jq", "curl")
		posts := make(chan string, 10)
		server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			posts <- string(body)
		}))
		defer server.Close()
		m.With("WEBHOOK="+server.URL, "NAME="+name).Shell(rig.RecipeIn(t, "unattended.md", "curl") + "\n" + `gpurun --name "$NAME" sh -c 'exit 3'`).Exits(3).Omits("--notify")
		equal(t, "posts", len(posts), 1)
		equal(t, "the text", rig.Decode[struct {
			Text string `json:"text"`
		}](t, <-posts).Text, name+": exit 3")
		equal(t, "pwned", m.Exists("pwned"), false)
	})
}
