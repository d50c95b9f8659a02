package report

import (
	"fmt"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/supervisor"
)

// Values returns the fields of the closing lines, named as in the report. Each of
// those lines has them, so the last one always does.
func (o Outcome) Values() []ui.Value {
	d := o.document()
	return []ui.Value{
		ui.Field("exit_code", d.ExitCode), ui.Field("signal", d.Signal), ui.Field("error", d.Error), ui.Field("ended_by", d.EndedBy),
		ui.Field("duration_seconds", d.Seconds), ui.Field("memory", d.Memory), ui.Field("memory_reasons", d.Reasons), ui.Field("gpus", d.GPUs),
	}
}

// Say writes the closing lines.
func (o Outcome) Say(log *ui.Log) {
	values := o.Values()
	if o.Run != nil {
		o.whole().sayEnd(log, values)
	}
	if o.Err != nil {
		FailureOf(o.Err).Say(log, values...)
	}
}

func (o Outcome) sayEnd(log *ui.Log, values []ui.Value) {
	run := o.Run
	if kept := run.Result.Kept; len(kept) > 0 {
		log.Info("kept", "keeping "+listProcesses(kept), ui.Field("kept", named(kept)))
	}
	line := describeStatus(run.Result) + " after " + text.Duration(run.Lasted)
	if restarts := o.restarts(); restarts > 0 {
		line += " and " + text.Count(restarts, "restart", "restarts")
	}
	if peak, known := history.Peak(o.gpus()); known {
		line += ", peak " + text.Bytes(peak)
	}
	switch {
	case o.memory() != nil:
		line += ", " + DescribeVerdict(o.Start.GPUs, run.Verdict)
	case run.Verdict.Outcome == cleanup.Unverified:
		line += "; " + text.List(run.Verdict.Reasons, 3)
	}

	// After Ctrl-C it was the user who did not wait.
	impatient := run.EndedBy == Keyboard || run.Result.Hurried
	if killed := run.Result.KilledHolders; len(killed) > 0 && !impatient {
		line += "; " + listProcesses(killed) + " had the GPU and needed SIGKILL: if it was saving, raise --grace"
		log.Warn("end", line, values...)
		log.Hint(verdictHint(run.Verdict), values...)
	} else {
		SayVerdict(log, line, run.Verdict, values...)
	}
	log.Hint(run.Hint, values...)
}

func describeStatus(result supervisor.Result) string {
	switch {
	case result.Err != nil && len(result.Survivors) > 0:
		return "gave up on the job"
	case result.Err != nil:
		return "ended with an unknown status"
	case result.Status.Signaled():
		return "killed by " + signalName(result.Status.Signal())
	}
	return fmt.Sprintf("exit %d", result.Status.ExitStatus())
}

// DescribeVerdict returns "GPU 2 memory freed", or what went wrong.
func DescribeVerdict(gpus []placement.GPU, v cleanup.Verdict) string {
	line := "memory " + string(v.Outcome)
	switch {
	case v.Outcome == cleanup.Held:
		line = "memory still held"
	case len(gpus) > 0:
		line = placement.Describe(gpus...) + " " + line
	}
	switch {
	case len(v.Reasons) == 0:
		return line
	case v.Outcome == cleanup.Freed:
		return line + " (" + text.List(v.Reasons, 2) + ")"
	}
	return line + ": " + text.List(v.Reasons, 3)
}

// SayVerdict writes an end line. Unless the memory was freed, it is a warning.
func SayVerdict(log *ui.Log, line string, v cleanup.Verdict, values ...ui.Value) {
	sayVerdict(log, "end", line, v, values)
}

func sayVerdict(log *ui.Log, event, line string, v cleanup.Verdict, values []ui.Value) {
	if v.Outcome == cleanup.Freed {
		log.Info(event, line, values...)
		return
	}
	log.Warn(event, line, values...)
	log.Hint(verdictHint(v), values...)
}

func verdictHint(v cleanup.Verdict) string {
	if v.Outcome != cleanup.Held {
		return ""
	}
	return "'gpurun status' shows what pins it; a process in state D may need an administrator"
}

func listProcesses(processes []supervisor.Process) string {
	names := lists.Map(processes, func(p supervisor.Process) string { return fmt.Sprintf("%s (%d)", p.Name, p.ID.PID) })
	return text.List(names, 5)
}
