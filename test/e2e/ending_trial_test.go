package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

// trainerScript is ./train. It holds GPU memory, and saves on SIGTERM. For that it
// needs a while, its data loader, its stdout, and what the variable NEEDS asks for.
const trainerScript = `#!/bin/sh
exec simjob mark job alloc 1G fork [ die-with-parent $LOADER mark loader.$$ ready loading.$$ $GROW hold ] await loading.$$ \
	$AWAITS count TERM sigterms ready up await-count sleep ${SAVING:-300ms} need loader.$$ $NEEDS say last-line ready saved
`

// helperScript is ./helper, such as a metrics server. It has no GPU, and no handler.
const helperScript = "#!/bin/sh\nexec simjob mark job mark helper.alive ready helping hold\n"

// A jobTree is what stands between gpurun and ./train.
type jobTree struct {
	name string
	// script is for a shell, and is in the file "script". command is the job.
	script, command string
	env             []string
	// trainers is how many there are, if more than one.
	trainers int
	// twice allows a second SIGTERM, where gpurun cannot tell that there was a first.
	twice bool
}

// An endRequest is one way to ask a job to end.
type endRequest struct {
	name, options, env string
	// ask is called once the trainers run, with gpurun's PID.
	ask func(m *rig.Machine, gpurun int)
	// endedBy is the report's word. A killed gpurun writes none.
	endedBy string
}

var (
	bySIGTERM = endRequest{name: "SIGTERM", endedBy: "request", ask: func(_ *rig.Machine, gpurun int) { signal(gpurun, syscall.SIGTERM) }}
	byCancel  = endRequest{name: "cancel", endedBy: "request", ask: func(m *rig.Machine, _ int) { m.Start("gpurun cancel --all") }}
	byKill    = endRequest{name: "kill", ask: func(_ *rig.Machine, gpurun int) { signal(gpurun, syscall.SIGKILL) }}
	byMemory  = endRequest{
		name: "max-memory", options: "--max-memory 4G", env: "GROW=await grow alloc 4G", endedBy: "max-memory",
		ask: func(m *rig.Machine, _ int) { m.Write("grow", "") },
	}
)

// An endTrial is one job that is asked to end.
type endTrial struct {
	m       *rig.Machine
	tree    jobTree
	request endRequest
	// output returns what gpurun and the job have written.
	output func() string
}

// longGrace outlasts the tests' patience. A job that waits it out fails, and so does
// one whose trainer hears nothing until the last call.
const longGrace = "GPURUN_GRACE=300"

func newEndTrial(t *testing.T, tree jobTree, request endRequest) *endTrial {
	m := machine(t, "idle-1").With(longGrace).With(tree.env...)
	if request.name == byCancel.name {
		m = m.AsNewUser()
	}
	if request.env != "" {
		m = m.With(request.env)
	}
	if strings.Contains(tree.script, "./helper") {
		m = m.With("AWAITS=await helping", "NEEDS=need helper.alive")
	}
	m.Write("train", trainerScript)
	m.Write("helper", helperScript)
	m.Write("script", tree.script+"\n")
	tree.trainers = max(1, tree.trainers)
	return &endTrial{m: m, tree: tree, request: request}
}

func (e *endTrial) commandLine() string {
	return fmt.Sprintf("simjob ready launcher exec gpurun --report r %s simjob mark job exec %s", e.request.options, e.tree.command)
}

func (e *endTrial) start(line string) {
	p := e.m.StartShell(line)
	e.output = func() string { return p.Stdout() + p.Stderr() }
}

func (e *endTrial) startInForeground() { e.start(e.commandLine() + "; exit") }

// A script's & makes gpurun, and so all of the job, ignore SIGINT and SIGQUIT.
func (e *endTrial) startInBackground() { e.start(e.commandLine() + " & wait") }

func (e *endTrial) require(ok bool, problem string) {
	e.m.T.Helper()
	if !ok {
		e.m.T.Fatalf("%s\n--- job\n%s\n%s\n--- output\n%s", problem, e.tree.command, e.tree.script, e.output())
	}
}

func (e *endTrial) await(condition func() bool, problem string) {
	e.m.T.Helper()
	e.require(rig.Eventually(rig.Patience, condition), problem)
}

// end asks the running job to end, and checks every promise about that.
func (e *endTrial) end() {
	m, trainers := e.m, e.tree.trainers
	m.T.Helper()
	pid := m.PID("launcher")
	gpurun := rig.Identify(pid)
	gone := func() bool { return !gpurun.Alive() && !m.Lives("job") }
	e.await(func() bool { return lines(m, "up") == trainers || gone() }, "the trainer does not start")
	e.require(lines(m, "up") == trainers, "the job ended before its trainer started")

	e.request.ask(m, pid)
	e.await(func() bool { return lines(m, "sigterms") >= trainers || gone() }, "the trainer gets no SIGTERM")
	if e.request.endedBy == "" {
		e.await(gone, "the job waits out the grace")
	} else {
		e.await(func() bool { return !gpurun.Alive() }, "the job waits out the grace")
		e.require(gone(), "a process outlived gpurun")
	}

	e.require(lines(m, "saved") == trainers, "the checkpoint is lost")
	e.checkSIGTERMs()
	if strings.Contains(e.tree.script, "log") {
		e.require(strings.Count(m.Read("log"), "last-line") == trainers, "the log lacks the trainer's last line")
	}
	if e.request.endedBy != "" {
		e.checkReport()
	}
}

func (e *endTrial) checkSIGTERMs() {
	e.m.T.Helper()
	allowed := e.tree.trainers
	if e.tree.twice {
		allowed *= 2
	}
	got := lines(e.m, "sigterms")
	e.require(got <= allowed, fmt.Sprintf("%d SIGTERMs reached %d trainers", got, e.tree.trainers))
}

func (e *endTrial) checkReport() {
	e.m.T.Helper()
	report := e.m.Report("r")
	e.require(report.EndedBy == e.request.endedBy, "ended_by is "+report.EndedBy)
	e.require(report.Memory != nil && *report.Memory == "freed", "the verdict is not freed")
	e.require(!strings.Contains(e.output(), "--grace"), "gpurun names --grace, though the trainer had time")
}
