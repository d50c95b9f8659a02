package cli

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"unicode"
	"unicode/utf8"

	"github.com/gpurun/gpurun/internal/detach"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/jobs"
	"github.com/gpurun/gpurun/internal/launch"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// maxName is how many characters a job's name may have.
const maxName = 64

const maxRetries = 1000

func (o *launchOptions) unattendedRows() []*option {
	return []*option{
		{Name: "detach", Value: toggle(&o.Detach),
			Usage: "queue the job, print its ID and return; it outlives the terminal"},
		{Name: "output", Value: anyText("FILE", &o.Output),
			Usage: "append a detached job's output to FILE", DefaultText: "a log beside the history"},
		{Name: "name", Value: parsed("NAME", &o.Name, parseJobName),
			Usage: "call the job NAME; others see it in status"},
		{Name: "after", Value: wordList("JOB", &o.After, "\n"),
			Usage: "queue, and start only when JOB has succeeded; repeatable"},
		{Name: "after-any", Value: wordList("JOB", &o.AfterAny, "\n"),
			Usage: "the same, however JOB has ended"},
		{Name: "retry", EnvVars: env("GPURUN_RETRY"), Value: parsed("N", &o.Retry, parseRetries),
			Usage: "run a detached job's failed command again, up to N more times"},
		{Name: "preemptible", EnvVars: env("GPURUN_PREEMPTIBLE"), Value: toggle(&o.Preemptible),
			Usage: "borrow idle GPUs; get SIGTERM when they are needed, and run again later"},
		{Name: "notify", EnvVars: env("GPURUN_NOTIFY"), Value: anyText("COMMAND", &o.Notify),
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

func parseRetries(written string) (*int, error) {
	n, err := strconv.Atoi(written)
	if err != nil || n < 0 || n > maxRetries {
		return nil, fmt.Errorf("write a whole number from 0 to %d", maxRetries)
	}
	return &n, nil
}

// implyWait applies the rules that tie these options to the others.
func (o *launchOptions) implyWait(r launch.Request, line *commandLine) launch.Request {
	if o.Output != "" && !o.Detach {
		line.fail(errors.New("--output needs --detach; otherwise write >>FILE 2>&1"))
	}
	if line.given("retry") && !o.Detach {
		line.fail(errors.New("--retry needs --detach"))
	}
	if !o.Detach { // the variable is meant for detached jobs
		r.Retry = nil
	}
	r.Preemptible = r.Preemptible && len(r.Command) > 0 // the variable is meant for jobs
	r.Wait = r.Wait || o.Detach || r.Preemptible || len(o.After)+len(o.AfterAny) > 0
	return r
}

// startDetached is the first process of a detached launch.
func startDetached(spec job.Spec, table job.Table, log *ui.Log) (id string, err error) {
	if spec.Slurm {
		return submit(spec, table, log)
	}
	store, err := detach.Open()
	if err != nil {
		return "", err
	}
	sub, err := submissionOf(spec, log)
	if err != nil {
		return "", err
	}
	if table == nil {
		return detach.Start(store, sub, log)
	}
	id, err = detach.StartSweep(store, sub, table, nil, log)
	if err == nil {
		log.Info("sweep", "sweep "+id+" has "+text.Count(table.Len(), "run", "runs"), ui.Field("runs", table.Len()))
	}
	return id, err
}

// submissionOf settles what a job that runs later follows and inherits.
func submissionOf(spec job.Spec, log *ui.Log) (sub job.Submission, err error) {
	if sub.Follows, err = jobs.Dependencies(spec, log); err != nil {
		return sub, err
	}
	sub.Spec, err = detach.FromHere(spec)
	return sub, err
}

// printID must not fail, since the job is queued: a script would queue it again.
func printID(id string, log *ui.Log) {
	// Unlike Ignore, this is not inherited by the next job.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if _, err := fmt.Println(id); err != nil {
		log.Warn("detach", fmt.Sprintf("job %s is queued, but its ID could not be printed: %v", id, err))
	}
}
