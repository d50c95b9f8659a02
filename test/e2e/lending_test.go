package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

// borrowerScript takes a name, and the steps by which it saves. It runs until SIGTERM,
// unless NAME.status has been written.
const borrowerScript = `#!/bin/sh
name=$1; shift
echo "run $GPURUN_JOB_RESTARTS of $GPURUN_JOB_ID on $CUDA_VISIBLE_DEVICES"
[ -e $name.status ] && exit $(cat $name.status)
exec simjob alloc ${SIZE:-1G} count TERM $name.asked ready $name await-count "$@"`

// lending returns a machine as two users see it.
func lending(t *testing.T, cards int, policy string) (lender, other *rig.Machine) {
	t.Helper()
	m := withPolicy(machine(t, fmt.Sprint("gpu Card total=24G count=", cards)), policy)
	m.Write("borrower", borrowerScript)
	return m.AsNewUser(), m.AsNewUser()
}

// borrow returns once the borrower runs.
func borrow(m *rig.Machine, options, name string, saving ...string) *rig.Process {
	m.T.Helper()
	p := m.Start(fmt.Sprintf("gpurun --preemptible --name %s %s ./borrower %[1]s %[3]s", name, options, strings.Join(saving, " ")))
	m.PID(name)
	return p
}

// asked lists those of the borrowers that have had SIGTERM.
func asked(m *rig.Machine, names ...string) string {
	var list []string
	for _, name := range names {
		if m.Read(name+".asked") != "" {
			list = append(list, name)
		}
	}
	return strings.Join(list, " ")
}

// awaitRequeued waits until the history shows a borrower that has run as queued.
func awaitRequeued(m *rig.Machine, name string) {
	m.T.Helper()
	m.Await("it to queue again", func() bool { return strings.Contains(m.Run("gpurun history "+name).Stdout, "result     queued") })
}

type borrowing struct {
	ID          string  `json:"id"`
	Preemptible bool    `json:"preemptible"`
	Restarts    int     `json:"restarts"`
	Borrowed    float64 `json:"borrowed_seconds"`
	Seconds     float64 `json:"duration_seconds"`
}

func TestABorrowerYieldsAndGoesOnAsOneJob(t *testing.T) {
	ana, bo := lending(t, 1, "")
	b := borrow(ana, `--report r --notify 'echo $GPURUN_EVENT >>events'`, "b", "await saved exit 9")
	job := bo.Start("gpurun -x sh -c 'echo ${GPURUN_JOB_RESTARTS-unset}; exec simjob alloc 23G ready job await done'")
	job.Says("waiting for a borrower to save")
	b.Says("yielding GPU 0 to")
	equal(t, "started before the borrower had saved", ana.Exists("job"), false)

	ana.Write("saved", "")
	bo.PID("job")
	b.Says(`yielded after .*\(exit 9\), GPU 0 memory freed; queueing again\n`).Says("in line")
	ana.Write("b.status", "3")
	bo.Write("done", "")
	job.Wait().Exits(0).Prints("^unset$")

	r := b.Wait().Exits(3).Says("exit 3 after .* and 1 restart, peak").Omits("SIGKILL")
	report := rig.Decode[borrowing](t, ana.Read("r"))
	equal(t, "stdout", r.Stdout, fmt.Sprintf("run 0 of %s on 0\nrun 1 of %[1]s on 0\n", report.ID))
	equal(t, "events", ana.Read("events"), "start\nyield\nstart\nend\n")
	equal(t, "report", report, borrowing{report.ID, true, 1, report.Seconds, report.Seconds})
	history := rig.Decode[struct{ Runs []borrowing }](t, ana.Run("gpurun history --json").Stdout).Runs
	equal(t, "history", fmt.Sprint(history), fmt.Sprint([]borrowing{report}))
	ana.Run("gpurun history").Prints("restarts:1")
	ana.Run("gpurun history b").Prints("^borrowed .* 1 restart$")

	for _, a := range accounts(ana, "--by user") {
		isAnas := a.User == fmt.Sprint(ana.UID)
		equal(t, "jobs in the accounts", a.Jobs, 1)
		equal(t, "the accounts have a restart", a.Restarts == 1, isAnas)
		equal(t, "the accounts have borrowed time", a.Borrowed > 0, isAnas)
	}
}

func TestADetachedBorrowerIsOneJobToThoseWhoWait(t *testing.T) {
	ana, bo := lending(t, 2, "")
	outsider := bo.Start("simjob alloc-on 0 5G ready outsider hold")
	bo.PID("outsider")
	id := detach(ana, "--preemptible --name b ./borrower b")
	ana.PID("b")
	follower := ana.Start("gpurun --after b -m 1G sh -c 'cat b.status'").Says("waits for")
	awaiting := ana.Start("gpurun await b")

	bo.Start("gpurun -x simjob ready job hold")
	bo.PID("job")
	awaitRequeued(ana, "b")
	equal(t, "they still wait", follower.Running() && awaiting.Running(), true)

	ana.Write("b.status", "0")
	outsider.Signal(syscall.SIGKILL)
	awaiting.Wait().Exits(0)
	follower.Wait().Exits(0)
	ana.Run("gpurun logs b").Prints("^run 0 of " + id + " on 1$").Prints("^run 1 of " + id + " on 0$")
}

func TestBorrowersWaitForEveryoneButARestartGoesFirst(t *testing.T) {
	ana, bo := lending(t, 1, "")
	ana.Write("order", "")
	noted := func(m *rig.Machine, options, name string) *rig.Process {
		return m.Start("gpurun " + options + " sh -c 'echo " + name + " >>order'").Says("in line")
	}
	restarted := ana.Start(`gpurun --preemptible sh -c '[ $GPURUN_JOB_RESTARTS = 0 ] && exec simjob ready b hold; echo restarted >>order'`)
	ana.PID("b")
	waiters := []*rig.Process{restarted, noted(ana, "--preemptible", "ana"), noted(bo, "--preemptible", "bo")}
	equal(t, "a borrower has displaced another", strings.Contains(restarted.Stderr(), "yield"), false)

	bo.Start("gpurun -x simjob ready job await done")
	bo.PID("job")
	restarted.Says("in line")
	waiters = append(waiters, noted(ana, "-w", "ordinary"))
	bo.Write("done", "")
	for _, w := range waiters {
		w.Wait().Exits(0)
	}
	equal(t, "order", ana.Read("order"), "ordinary\nbo\nrestarted\nana\n")
}

func TestABorrowerThatDoesNotSaveInTimeIsKilledAndSaysSo(t *testing.T) {
	ana, bo := lending(t, 1, `yield_grace = "300ms"`)
	b := borrow(ana, "--grace 1h --report r -q", "b", "hold")
	ana.Write("b.status", "0")
	bo.Run("gpurun -x simjob").Exits(0)
	b.Wait().Exits(0).Says("needed SIGKILL .* probably saved nothing")
	equal(t, "note", ana.Report("r").Notes[0].Kind, "killed-at-yield")
}

func TestEndingsThatComeDuringAYieldAreFinal(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*rig.Machine, *rig.Process){
		"cancel": func(m *rig.Machine, b *rig.Process) {
			b.Signal(syscall.Signal(40)) // what `gpurun cancel` sends, which would wait here
			m.Await("the signal to be taken", func() bool { return resting(b.PID) })
		},
		"SIGTERM": func(_ *rig.Machine, b *rig.Process) { b.Signal(syscall.SIGTERM) },
		"SIGHUP":  func(_ *rig.Machine, b *rig.Process) { b.Signal(syscall.SIGHUP) },
	} {
		t.Run(name, func(t *testing.T) {
			ana, bo := lending(t, 1, "")
			b := borrow(ana, "--report r", "b", "ignore HUP ready saving await saved")
			job := bo.Start("gpurun -x simjob")
			ana.PID("saving")
			end(ana, b)
			ana.Write("saved", "")
			job.Wait().Exits(0)
			b.Wait().Omits("run 1")
			equal(t, "ended by", ana.Report("r").EndedBy, "request")
		})
	}
}

func TestABorrowerOnATerminal(t *testing.T) {
	ana, bo := lending(t, 1, "")
	ana.Write("reader", `#!/bin/sh
echo "asks $GPURUN_JOB_RESTARTS"; read word; echo "heard $word"
exec simjob count TERM asked ignore INT ready b await-count ready saving await saved.$GPURUN_JOB_RESTARTS`)
	terminal := ana.Prompt("bash")
	terminal.Enter("gpurun --preemptible ./reader; echo over $?")
	for run, word := range []string{"one", "two"} {
		terminal.Expect(fmt.Sprint("asks ", run))
		terminal.Type(word + "\n")
		terminal.Expect("heard " + word)
		ana.Ready("b", run+1)
		job := bo.Start("gpurun -x simjob")
		ana.Ready("saving", run+1)
		if run == 1 {
			terminal.Type("\x03")
			terminal.Expect(`\^C`)
		}
		ana.Write(fmt.Sprint("saved.", run), "")
		job.Wait().Exits(0)
	}
	terminal.Expect(`over \d`)
	terminal.Refute("asks 2")
}

func TestABorrowerBacksOffFromAStreamOfJobsAndCanBeCancelledMeanwhile(t *testing.T) {
	ana, bo := lending(t, 1, "")
	b := borrow(ana, "--wait-timeout 0 --report r", "b")
	for run := range 3 {
		ana.Ready("b", run+1)
		bo.Run("gpurun -x simjob").Exits(0)
	}
	b.Says(`(?s)queueing again\n.*queueing again in 5s, .*queueing again in 15s, `)
	ana.Run("gpurun cancel b").Exits(0)
	b.Wait().Exits(75).Says("cancelled; the job was not run again")
	equal(t, "restarts", rig.Decode[borrowing](t, ana.Read("r")).Restarts, 2)
	equal(t, "history", fates(ana, ""), "b:request:75")
}

func TestABorrowerBetweenRunsReportsItsLastRun(t *testing.T) {
	ana, bo := lending(t, 1, "")
	b := borrow(ana, "--report r --notify 'cat >$GPURUN_EVENT.json'", "b")
	bo.Start("gpurun -x simjob hold").Says("using")
	b.Says("in line")
	awaitRequeued(ana, "b")
	ana.Run("gpurun cancel b").Exits(0)
	b.Wait().Exits(75)
	for _, file := range []string{"yield.json", "r"} {
		report := rig.Decode[struct {
			Memory string
			GPUs   []struct{ Label string }
		}](t, ana.Read(file))
		equal(t, file, fmt.Sprint(report), "{freed [{0}]}")
	}
	ana.Run("gpurun history").Prints(`cancelled.* 75 +freed`)
}

func TestStatusDoesNotSayThatABorrowerHoldsACardBack(t *testing.T) {
	ana, bo := lending(t, 1, "")
	borrow(ana, "", "b")
	ana.Start("gpurun --preemptible --name next simjob").Says("in line")
	shown := bo.Run("gpurun status").Prints(`GPU 0: to be lent next to \S+'s job \w+ \(next\)`).Stdout
	equal(t, "held back", strings.Contains(shown, "held back"), false)
}

func TestASuspendedOrKilledBorrowerStallsNobody(t *testing.T) {
	ana, bo := lending(t, 2, "")
	borrow(ana, "", "awake")
	suspended := borrow(ana, "--grace 1h", "suspended", "hold")
	suspended.Signal(syscall.SIGSTOP)
	ana.Await("gpurun to stop", func() bool { return stopped(suspended.PID) })
	bo.Start("gpurun -x simjob ready job hold")
	bo.PID("job")
	bo.Run("gpurun -x simjob").Exits(75)
	equal(t, "yielded", asked(ana, "awake", "suspended"), "awake")

	// Its keeper ends the job, as it would any other.
	suspended.Signal(syscall.SIGKILL)
	suspended.Wait()
	waiter := bo.Start("gpurun -w simjob").Says("in line")
	signal(ana.PID("suspended"), syscall.SIGKILL)
	waiter.Wait().Exits(0).Omits("borrower to save")
}

func TestStatusShowsALentCardAsAvailable(t *testing.T) {
	ana, bo := lending(t, 1, "")
	borrow(ana.With("SIZE=20G"), "", "b")
	bo.Run("gpurun -x simjob").Exits(0)
	ana.Ready("b", 2)
	bo.Run("gpurun status").Prints("lent")
	status := rig.Decode[struct {
		GPUs []struct {
			Lent      bool  `json:"lent"`
			Available int64 `json:"available_bytes"`
			OnDemand  int64 `json:"available_on_demand_bytes"`
		}
		Jobs []borrowing
	}](t, bo.Run("gpurun status --json").Stdout)
	g := status.GPUs[0]
	equal(t, "the card", fmt.Sprint(g.Lent, g.Available <= 4*gib, g.OnDemand > 23*gib), "true true true")
	equal(t, "the job", fmt.Sprint(status.Jobs[0].Preemptible, status.Jobs[0].Restarts), "true 1")
}

func TestPreemptibleNeedsACommand(t *testing.T) {
	m := machine(t, "idle-1")
	m.Run("gpurun --preemptible").Exits(125).Says("--preemptible needs a command")
	m.With("GPURUN_PREEMPTIBLE=true").Run("gpurun -m 1G").Exits(0).Prints("CUDA_VISIBLE_DEVICES=0")
}
