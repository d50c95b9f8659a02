package launch

import (
	"fmt"

	"github.com/gpurun/gpurun/internal/monitor"
	"github.com/gpurun/gpurun/internal/sys/relay"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/supervisor"
)

// outputLost is the kind of note for output that the log had no room for.
const outputLost monitor.Kind = "output-lost"

// relayOutput gives a detached job's command a pipe to its log, for one attempt. So a
// job that waits has no relay. Call drain when the attempt is over.
func (l Launcher) relayOutput(r Request, command *supervisor.Command) (drain func() relay.Output, err error) {
	if !r.Detach {
		return func() relay.Output { return relay.Output{} }, nil
	}
	pipe, err := l.NewRelay()
	if err != nil {
		return nil, fmt.Errorf("cannot relay the job's output: %w", err)
	}
	command.Stdout, command.Stderr = pipe.Pipe, pipe.Pipe
	l.Log.BeforeEachLine(func() {
		pipe.Sync()
		pipe.BreakLine()
	})
	return func() relay.Output {
		defer l.Log.BeforeEachLine(pipe.BreakLine)
		return pipe.Close()
	}, nil
}

func (job endedJob) outputNote() []monitor.Note {
	if job.output.Lost == 0 {
		return nil
	}
	line := fmt.Sprintf("%s of the job's output is missing from its log: %v", text.Bytes(max(1<<10, job.output.Lost)), job.output.Cause)
	return []monitor.Note{{Kind: outputLost, Text: line}}
}
