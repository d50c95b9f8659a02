package cli

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"unicode"
	"unicode/utf8"

	"github.com/gpurun/gpurun/internal/detach"
	"github.com/gpurun/gpurun/internal/launch"
	"github.com/gpurun/gpurun/internal/report/history"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/placement/machine"
)

// maxName is how many characters a job's name may have.
const maxName = 64

// unattendedOptions are for a job that nobody watches.
type unattendedOptions struct {
	detach         bool
	output, notify string
	after          []string
}

func (o *launchOptions) unattendedRows() []*option {
	return []*option{
		{Name: "detach", Value: toggle(&o.detach),
			Usage: "queue the job, print its ID and return; it outlives the terminal"},
		{Name: "output", Value: anyText("FILE", &o.output),
			Usage: "append a detached job's output to FILE", DefaultText: "a log beside the history"},
		{Name: "name", Value: parsed("NAME", &o.Name, parseJobName),
			Usage: "call the job NAME; others see it in status"},
		{Name: "after", Value: parsed("JOB", &o.after, parseLines).repeatableBy("\n"),
			Usage: "queue, and start only when JOB has succeeded; repeatable"},
		{Name: "preemptible", EnvVars: env("GPURUN_PREEMPTIBLE"), Value: toggle(&o.Preemptible),
			Usage: "borrow idle GPUs; get SIGTERM when they are needed, and run again later"},
		{Name: "notify", EnvVars: env("GPURUN_NOTIFY"), Value: anyText("COMMAND", &o.notify),
			Usage: "have sh run COMMAND at the start and the end, with the report on stdin"},
	}
}

func parseJobName(written string) (string, error) {
	unprintable := func(r rune) bool { return !unicode.IsGraphic(r) && !unicode.Is(unicode.Join_Control, r) }
	switch {
	case !utf8.ValidString(written) || strings.ContainsFunc(written, unprintable):
		return "", errors.New("a name must be printable text")
	case utf8.RuneCountInString(written) > maxName:
		return "", fmt.Errorf("a name may have at most %d characters", maxName)
	}
	return written, nil
}

func parseLines(written string) ([]string, error) { return strings.Split(written, "\n"), nil }

// implyWait applies the rules that tie these options to the others.
func (o unattendedOptions) implyWait(r launch.Request, line *commandLine) launch.Request {
	if o.output != "" && !o.detach {
		line.fail(errors.New("--output needs --detach; otherwise write >>FILE 2>&1"))
	}
	r.Preemptible = r.Preemptible && len(r.Command) > 0 // the variable is meant for jobs
	r.Wait = r.Wait || o.detach || r.Preemptible || len(o.after) > 0
	return r
}

// dependencies looks the jobs of --after up, as they are now.
func (o unattendedOptions) dependencies() ([]history.Dependency, error) {
	if len(o.after) == 0 {
		return nil, nil
	}
	_, all, err := loadJobs()
	if err != nil {
		return nil, fmt.Errorf("--after: %w", err)
	}
	after, err := all.Dependencies(o.after)
	enclosing := os.Getenv(machine.JobVariable)
	if slices.ContainsFunc(after, func(d history.Dependency) bool { return d.ID == enclosing }) {
		return nil, fmt.Errorf("--after: this runs inside job %s, which cannot end first", enclosing)
	}
	return after, withJobsHint(err)
}

// startDetached is the first process of a detached launch.
func (o unattendedOptions) startDetached() (id string, err error) {
	store, err := detach.Open()
	if err != nil {
		return "", err
	}
	after, err := o.dependencies()
	if err != nil {
		return "", err
	}
	invocation, err := detach.Here(os.Args[1:], o.output)
	if err != nil {
		return "", err
	}
	return detach.Start(store, invocation, detach.Order{After: after})
}

// resumeDetached is the second. It returns the request as the first completed it.
func resumeDetached(r launch.Request, child *detach.Child, log *ui.Log) launch.Request {
	r.ID, r.Log, r.After, r.RequeueOf = child.ID, child.Log, child.After, child.RequeueOf
	log.Out, log.Job = child, child.ID
	return r
}

// printID must not fail, since the job is queued: a script would queue it again.
func printID(id string, log *ui.Log) {
	// Unlike Ignore, this is not inherited by the next job.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if _, err := fmt.Println(id); err != nil {
		log.Warn("detach", fmt.Sprintf("job %s is queued, but its ID could not be printed: %v", id, err))
	}
}
