package report

import (
	"time"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/monitor"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/supervisor"
)

// A document is what --report writes. Fields may be added, but never changed.
type document struct {
	Schema    int     `json:"schema"`
	ID        string  `json:"id"`
	Name      *string `json:"name"`
	Log       *string `json:"log"`
	Cancelled bool    `json:"cancelled"`
	// ExitCode is nil in the report of a job that has not ended.
	ExitCode  *int           `json:"exit_code"`
	Signal    *string        `json:"signal"`
	Error     *string        `json:"error"`
	EndedBy   *EndedBy       `json:"ended_by"`
	Why       *string        `json:"why"`
	Waited    *float64       `json:"waited_seconds"`
	Seconds   *float64       `json:"duration_seconds"`
	Memory    *string        `json:"memory"`
	Reasons   []string       `json:"memory_reasons"`
	GPUs      []history.GPU  `json:"gpus"`
	Leftovers []namedProcess `json:"leftovers"`
	Survivors []namedProcess `json:"survivors"`
	Kept      []namedProcess `json:"kept"`
	// Killed are the GPU holders that needed SIGKILL.
	Killed []namedProcess `json:"killed"`
	Notes  []monitor.Note `json:"notes"`

	Preemptible bool    `json:"preemptible"`
	Restarts    int     `json:"restarts"`
	Borrowed    float64 `json:"borrowed_seconds"`
}

type namedProcess struct {
	PID  int    `json:"pid"`
	Name string `json:"name"`
}

// JSON returns the report.
func (o Outcome) JSON() []byte { return ui.JSON(o.document(), true) }

func (o Outcome) document() document {
	d := document{
		Schema: 1, ID: o.ID, Name: text.OrNull(o.Name), Log: text.OrNull(o.Log),
		Preemptible: o.Preemptible, Restarts: o.restarts(), Borrowed: seconds(o.borrowed()),
	}
	attempts := o.attempts()
	o = o.whole()
	d.Memory, d.GPUs = o.memory(), o.gpus()
	status := o.Status()
	var endedBy EndedBy
	if o.isOver() {
		d.ExitCode = new(Code(status))
		endedBy, d.Cancelled = o.endedBy()
		d.Why = text.OrNull(string(job.WhyOf(string(endedBy), attempts)))
	}
	if status.Signaled() {
		d.Signal = new(signalName(status.Signal()))
	}
	if o.Err != nil {
		d.Error = new(o.Err.Error())
	}
	if o.Start != nil {
		d.Waited = new(seconds(o.Start.Waited))
	}
	run := Run{Notes: o.Earlier.notes}
	if o.betweenRuns() {
		last := o.Earlier.last
		d.GPUs, d.Memory, run.Verdict.Reasons = last.gpus, last.memory, last.reasons
	}
	if o.endedInQueue() {
		d.EndedBy, d.Waited, d.Seconds = &endedBy, new(seconds(o.Earlier.Waited)), new(seconds(o.Earlier.Lasted))
	}
	if o.Run != nil {
		run = *o.Run
		d.EndedBy = &endedBy
		d.Seconds = new(seconds(run.Lasted))
	}
	// A list is never null.
	d.Reasons = append([]string{}, run.Verdict.Reasons...)
	d.Notes = append([]monitor.Note{}, run.Notes...)
	d.Leftovers = named(run.Result.Leftovers)
	d.Survivors = named(run.Result.Survivors)
	d.Kept = named(run.Result.Kept)
	d.Killed = named(run.Result.KilledHolders)
	return d
}

// Entry returns the history's record of the job, as far as it has got.
func (o Outcome) Entry() history.Run {
	d := o.document()
	run := history.Run{
		ID: o.ID, Name: d.Name, Started: o.firstStarted(), Queued: new(o.firstQueued()), Waited: d.Waited, Seconds: d.Seconds,
		GPUs: d.GPUs, Memory: d.Memory, ExitCode: Code(o.Status()), Signal: d.Signal, Error: d.Error, Cancelled: d.Cancelled,
		Notes: d.Notes, Log: d.Log, After: o.Follows, RequeueOf: o.RequeueOf, Sweep: o.Sweep, Attempts: o.attempts(),
		Preemptible: d.Preemptible, Restarts: d.Restarts, Borrowed: d.Borrowed, Samples: o.Earlier.series,
	}
	if o.Run != nil {
		run.Samples = o.whole().Run.Series
	}
	if o.Run != nil && o.Detached() {
		run.LastLine = &o.Run.LastLine
	}
	run.Held = o.Held && !o.isOver()
	if o.isOver() {
		endedBy, _ := o.endedBy()
		run.EndedBy, run.Ended = &endedBy, new(time.Now())
	}
	if o.isOver() && run.Seconds == nil {
		run.Seconds = new(0.0)
	}
	return run
}

// Values returns the fields of the start line, named as in the report.
func (s Start) Values() []ui.Value {
	return []ui.Value{ui.Field("gpus", Outcome{Start: &s}.gpus()), ui.Field("waited_seconds", seconds(s.Waited))}
}

func (o Outcome) gpus() []history.GPU {
	list := []history.GPU{}
	if o.Start == nil {
		return list
	}
	for i, g := range o.Start.GPUs {
		entry := history.GPU{Index: g.Index, Label: g.Label(), UUID: g.UUID, Name: g.Name, Reserved: o.Start.Shares[i].Reserved}
		if o.Run != nil && o.Run.Peaks[i] != placement.Unknown {
			entry.Peak = &o.Run.Peaks[i]
		}
		list = append(list, entry)
	}
	return list
}

func seconds(d time.Duration) float64 { return d.Round(time.Millisecond).Seconds() }

func named(processes []supervisor.Process) []namedProcess {
	return lists.Map(processes, func(p supervisor.Process) namedProcess { return namedProcess{p.ID.PID, p.Name} })
}
