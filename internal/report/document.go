package report

import (
	"time"

	"github.com/gpurun/gpurun/internal/monitor"
	"github.com/gpurun/gpurun/internal/report/history"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/supervisor"
)

// A document is what --report writes. Fields may be added, but never changed.
type document struct {
	Schema    int            `json:"schema"`
	ID        string         `json:"id"`
	ExitCode  int            `json:"exit_code"`
	Signal    *string        `json:"signal"`
	Error     *string        `json:"error"`
	EndedBy   *EndedBy       `json:"ended_by"`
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
}

type namedProcess struct {
	PID  int    `json:"pid"`
	Name string `json:"name"`
}

// JSON returns the report.
func (o Outcome) JSON() []byte { return ui.JSON(o.document(), true) }

func (o Outcome) document() document {
	status := o.Status()
	d := document{Schema: 1, ID: o.ID, ExitCode: Code(status), Memory: o.memory(), GPUs: o.gpus()}
	if status.Signaled() {
		d.Signal = new(signalName(status.Signal()))
	}
	if o.Err != nil {
		d.Error = new(o.Err.Error())
	}
	if o.Start != nil {
		d.Waited = new(seconds(o.Start.Waited))
	}
	var run Run
	if o.Run != nil {
		run = *o.Run
		d.EndedBy = &run.EndedBy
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

// Entry returns the history's record of a job that has run.
func (o Outcome) Entry() history.Run {
	return history.Run{
		ID: o.ID, Started: o.Run.Began, GPUs: o.gpus(), Seconds: seconds(o.Run.Lasted),
		ExitCode: Code(o.Status()), Memory: o.memory(),
	}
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
	list := make([]namedProcess, len(processes))
	for i, p := range processes {
		list[i] = namedProcess{p.ID.PID, p.Name}
	}
	return list
}
