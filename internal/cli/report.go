package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/internal/ledger"
	watch "github.com/gpurun/gpurun/internal/monitor"
	"github.com/gpurun/gpurun/internal/report/history"
	"github.com/gpurun/gpurun/internal/status"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/supervisor"
)

// A report is what --report writes. Fields may be added, but never changed.
type report struct {
	Schema    int             `json:"schema"`
	ID        string          `json:"id"`
	ExitCode  int             `json:"exit_code"`
	Signal    *string         `json:"signal"`
	Error     *string         `json:"error"`
	EndedBy   *string         `json:"ended_by"`
	Waited    *float64        `json:"waited_seconds"`
	Seconds   *float64        `json:"duration_seconds"`
	Memory    *string         `json:"memory"`
	Reasons   []string        `json:"memory_reasons"`
	GPUs      []history.GPU   `json:"gpus"`
	Leftovers []reportProcess `json:"leftovers"`
	Survivors []reportProcess `json:"survivors"`
	Kept      []reportProcess `json:"kept"`
	Notes     []watch.Note    `json:"notes"`
}

type reportProcess struct {
	PID  int    `json:"pid"`
	Name string `json:"name"`
}

func newReport(id string) report {
	none := []reportProcess{}
	return report{Schema: 1, ID: id, Reasons: []string{}, GPUs: []history.GPU{}, Leftovers: none, Survivors: none, Kept: none, Notes: []watch.Note{}}
}

func rehearseReports() { ui.JSON(history.Run{GPUs: []history.GPU{{}}}, false) }

func seconds(d time.Duration) *float64 { return new(d.Round(time.Millisecond).Seconds()) }

func (r *report) place(c placement.Choice, waited time.Duration) {
	r.Waited = seconds(waited)
	for i, g := range c.GPUs {
		r.GPUs = append(r.GPUs, history.GPU{Index: g.Index, Label: g.Label(), UUID: g.UUID, Name: g.Name, Reserved: c.Shares[i].Reserved})
	}
}

func (r *report) end(e ending) {
	r.Seconds = seconds(e.lasted)
	r.EndedBy = new(map[supervisor.Cause]string{
		supervisor.Finished: "itself", supervisor.Terminated: "request", supervisor.TimedOut: "time-limit", supervisor.Killed: "keyboard",
	}[e.result.Cause])
	if e.monitor.overLimit {
		r.EndedBy = new("max-memory")
	}
	if len(r.GPUs) > 0 || e.verdict.Outcome == cleanup.Held {
		r.Memory = new(string(e.verdict.Outcome))
	}
	for i := range r.GPUs {
		r.GPUs[i].Peak = status.Known(e.monitor.watcher.Peak(i))
	}
	r.Reasons = append(r.Reasons, e.verdict.Reasons...)
	r.Notes = append(r.Notes, e.monitor.watcher.Notes...)
	r.Leftovers, r.Survivors, r.Kept = reportProcesses(e.result.Leftovers), reportProcesses(e.result.Survivors), reportProcesses(e.result.Kept)
}

func reportProcesses(processes []supervisor.Process) []reportProcess {
	list := make([]reportProcess, len(processes))
	for i, p := range processes {
		list[i] = reportProcess{p.ID.PID, p.Name}
	}
	return list
}

func (r report) write(path string, status exit) error {
	if path == "" {
		return nil
	}
	if r.ExitCode = code(status); status.Signaled() {
		r.Signal = new(signalName(status.Signal()))
	}
	return writeReport(path, ui.JSON(r, true), true)
}

// checkReport finds out before the job whether its report could be written.
func checkReport(path string) error {
	if path == "" {
		return nil
	}
	return writeReport(path, []byte("{}\n"), false)
}

// writeReport replaces a file atomically, or without commit goes through the
// motions. A device or a pipe, such as /dev/stdout, is written to and not replaced.
func writeReport(path string, content []byte, commit bool) (err error) {
	defer func(name string) {
		if inner, ok := errors.AsType[*fs.PathError](err); ok {
			err = inner.Err
		}
		if err != nil {
			err = fmt.Errorf("cannot write the report %s: %w", name, err)
		}
	}(path)

	info, err := os.Stat(path)
	exists := err == nil
	switch {
	case exists && info.IsDir() || strings.HasSuffix(path, "/"):
		return syscall.EISDIR
	case !exists && !errors.Is(err, fs.ErrNotExist):
		return err
	case exists && (!info.Mode().IsRegular() || isDescriptor(path)):
		return appendReport(path, content, commit)
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	draft := filepath.Join(filepath.Dir(path), ".gpurun-"+ledger.NewID())
	f, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer os.Remove(draft)
	_, err = f.Write(content)
	if closeErr := f.Close(); err != nil || closeErr != nil || !commit {
		return cmp.Or(err, closeErr)
	}
	return os.Rename(draft, path)
}

func isDescriptor(path string) bool {
	return strings.HasPrefix(path, "/dev/std") || strings.HasPrefix(path, "/dev/fd/") || strings.HasPrefix(path, "/proc/")
}

func appendReport(path string, content []byte, commit bool) error {
	const writable = 2
	if !commit {
		return syscall.Access(path, writable)
	}
	// O_NONBLOCK fails on a FIFO that nobody reads, and does not wait for a reader.
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	_ = f.SetDeadline(time.Now().Add(5 * time.Second))
	_, err = f.Write(content)
	return err
}
