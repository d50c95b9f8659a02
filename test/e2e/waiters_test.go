package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/test/rig"
)

func TestAJobIsCancelledByNameWithTheHistoryOff(t *testing.T) {
	m := unattended(t, "idle-1").With("GPURUN_HISTORY=off")
	job := m.Start("gpurun -x --name 'first run' simjob ready top hold")
	m.PID("top")
	waiter := enqueue(m, "--name lr-0.1 true").Says(`waiting for \S+'s job \w{8} \(first run\)`)
	m.Run("gpurun cancel 'lr-*'").Exits(0)
	waiter.Wait().Exits(75)
	m.Run("gpurun cancel 'first run'").Exits(0)
	job.Wait().DiesOf(syscall.SIGTERM)
}

func TestAnotherUsersRecordStaysText(t *testing.T) {
	m := machine(t, "idle-1")
	m.Run("gpurun true").Exits(0)
	name := `\u001b[2J\n` + strings.Repeat("x", 5000)
	record := fmt.Sprintf(`{"version":1,"id":"abc","name":"%s","exclusive":true,"since":"2020-01-01T00:00:00Z",
		"time_limit_ns":9223372036854775807,"ending_ns":9223372036854775807,"restarts":-5,"gpus":[{"uuid":%q}]}`, name, m.Status().GPUs[0].UUID)
	m.Write("state/claim.1", record)
	f, err := os.OpenFile(m.Path("state/claim.1"), os.O_RDWR, 0)
	rig.Must(t, err)
	defer f.Close()
	rig.Must(t, unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}))

	said := untilItSays(m, `job abc \(\\x1b`, "gpurun -w true")
	equal(t, "it wrote an escape", strings.Contains(said, "\x1b"), false)
	m.Run("gpurun status --json").Exits(0).Omits(`x{65}|-5\b`)
}

func TestAJobThatFollowsOthersHoldsNobodyUp(t *testing.T) {
	m := unattended(t, card+" count=2")
	first := detach(m, "--name first simjob await go")
	m.Run("gpurun --detach --after first -n 3 true").Exits(125)
	m.Run("gpurun --after first --wait-timeout 0.2 true").Exits(75).Says("gave up after waiting 0.2s.*job " + first)

	follower := m.Start("gpurun --after first -n 2 " + logs("follower")).Says("waits for " + first)
	equal(t, "waiters", len(m.Status().Queue), 1)
	for _, helper := range []string{"nvml-probe", "job-keeper"} {
		m.Await("no "+helper, func() bool { _, has := follower.FindChild(helper); return !has })
	}
	m.Run("gpurun -x true").Exits(0)

	// Once free, it is before those that came later.
	blocker := m.Start("gpurun -x simjob await late").Says("using")
	later := enqueue(m, "-n 2 "+logs("later"))
	m.Write("go", "")
	follower.Says("in line")
	m.Write("late", "")
	for _, p := range []*rig.Process{blocker, follower, later} {
		p.Wait().Exits(0)
	}
	equal(t, "order", m.Read("order"), "follower\nlater\n")
}

func TestAJobThatFollowsOthersCanBeCancelled(t *testing.T) {
	m := unattended(t, "idle-4")
	detach(m, "--name first simjob hold")
	for _, how := range []string{"second", "--queued", "--all"} {
		follower := m.Start("gpurun --after first --name second touch ran").Says("waits for")
		m.Run("gpurun cancel " + how).Exits(0).Says("1 queued job")
		follower.Wait().Exits(75)
	}
	equal(t, "ran", m.Exists("ran"), false)
}

func TestPromotionTakesOnlyTheUsersOwnTurn(t *testing.T) {
	m := machine(t, "idle-1")
	users := twoUsers(m)
	m.Write("order", "")
	all := []*rig.Process{users[0].Start("gpurun -x --name running simjob await go").Says("using")}
	// No name could be taken for the start of an ID.
	for i, name := range []string{"x1", "x2", "x3", "y1", "y2"} {
		all = append(all, enqueue(users[i/3], "--name "+name+" "+logs(name)))
	}
	users[0].Run("gpurun promote").Exits(125)
	users[0].Run("gpurun promote x3 x2").Exits(0)
	users[0].Run("gpurun promote x1 running").Exits(125).Says("already running")
	users[0].Run("gpurun promote x1 y1").Exits(125)
	m.Write("go", "")
	for _, p := range all {
		p.Wait().Exits(0)
	}
	equal(t, "order", m.Read("order"), "y1\nx3\ny2\nx2\nx1\n")
	equal(t, "records left", len(m.Records("claim", "wait", "wake", "passed", "first", "note", "order", "draft")), 0)
}

func TestASweepSizesItself(t *testing.T) {
	const waiters = 12 // more than are told at once
	m := unattended(t, "idle-1")
	m.Write("train", `exec simjob alloc 1G ready started await $1`)
	first := m.Start("gpurun -w -m auto sh train go")
	m.PID("started")
	m.AwaitSample()
	var rest []*rig.Process
	for range waiters {
		rest = append(rest, enqueue(m, "-m auto sh train end").Says("taking an idle GPU"))
	}
	m.Write("go", "")
	first.Wait().Exits(0)
	m.Ready("started", 1+waiters)
	m.Write("end", "")
	for _, p := range rest {
		p.Wait().Exits(0).Says(`reserving 1\.2+5? GiB, since this script`)
	}
}

func TestTheNextInLineStartsASlowDriver(t *testing.T) {
	m := machine(t, "start-cost 1500ms\n"+card)
	m.Start("gpurun -x simjob hold").Says("using")
	byPID := map[int]*rig.Process{}
	for range 5 {
		// With a closed descriptor the driver gets no head start, so all its delay is seen.
		p := m.StartShell("exec gpurun -w true <&-")
		byPID[p.PID] = p
	}
	for _, p := range byPID {
		p.Says("in line")
	}
	queue := m.Status().Queue
	probes := func(jobs []rig.Job) (n int) {
		for _, job := range jobs {
			if _, has := byPID[job.PID].FindChild("nvml-probe"); has {
				n++
			}
		}
		return n
	}
	// Two are next in line on one card, and any may be the poller.
	m.Await("the others to let go", func() bool { return probes(queue[:2]) == 2 && probes(queue[2:]) <= 1 })
	byPID[queue[0].PID].Signal(syscall.SIGTERM)
	byPID[queue[1].PID].Signal(syscall.SIGTERM)
	m.Await("the next two to get ready", func() bool { return probes(queue[2:4]) == 2 })
}
