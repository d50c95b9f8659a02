package launch

import (
	"fmt"
	"time"

	"github.com/gpurun/gpurun/internal/monitor"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/supervisor"
)

// largeFile is the least size of a file in /dev/shm that is worth a note.
const largeFile = 8 * text.MiB

// backgroundWarmUp is zero in the foreground, where the user sees the leftovers go.
func (r Request) backgroundWarmUp() time.Duration {
	if r.Detached() {
		return r.WarmUp
	}
	return 0
}

// announceLeftovers tells what becomes of the processes that outlive the command.
func (l Launcher) announceLeftovers(e supervisor.Event, r Request) {
	names := text.Tally(e.Names)
	if e.Count > len(e.Names) {
		names += ", ..."
	}
	values := []ui.Value{ui.Field("count", e.Count), ui.Field("names", e.Names)}
	switch e.Kind {
	case supervisor.EndingLeftover:
		l.Log.Info("leftovers", fmt.Sprintf("ending %s (%s)", text.Count(e.Count, "leftover process", "leftover processes"), names), values...)
	case supervisor.AwaitingBackground:
		// They are so young that their names may still be the shell's.
		line := "the script has ended by starting " + text.Count(e.Count, "command", "commands") + " with &; the job lasts while any uses a GPU"
		l.Log.Info("background", line, ui.Field("count", e.Count))
	case supervisor.NoWorkBegan:
		l.Log.Warn("no-work", fmt.Sprintf("what the script started with & (%s) has opened no GPU in %s", names, text.Duration(r.WarmUp)), values...)
		l.Log.Hint("if it needs longer, raise --warm-up; if it needs no GPU, add --wait-children")
	}
}

// sharedMemoryNote names what the job had no chance to delete.
func (job endedJob) sharedMemoryNote() []monitor.Note {
	var files []string
	for _, file := range job.SharedFiles {
		if file.Bytes >= largeFile {
			files = append(files, fmt.Sprintf("%s (%s)", file.Path, text.Bytes(file.Bytes)))
		}
	}
	if len(files) == 0 {
		return nil
	}
	line := "the job was ended while using " + text.List(files, 10) + "; such files take the host's memory until they are deleted, and gpurun leaves that to you"
	return []monitor.Note{{Kind: monitor.SharedMemory, Text: line}}
}
