package launch

import (
	"context"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/monitor"
	"github.com/gpurun/gpurun/internal/sys/slowfs"
)

// changed is the kind of note for a program or script that was edited while its job waited.
const changed monitor.Kind = "changed"

// filesPatience keeps a note from holding up the job.
const filesPatience = time.Second

// filesOf returns what to compare at the start. A sweep's were taken when it was given.
func filesOf(ctx context.Context, r Request) []job.File {
	if !r.Wait || r.Files != nil || r.Sweep != "" {
		return r.Files
	}
	files, _ := slowfs.Within(ctx, filesPatience, func() ([]job.File, error) { return history.FilesOf(r.Command), nil })
	return files
}

func changedNote(ctx context.Context, r Request) []monitor.Note {
	if len(r.Files) == 0 {
		return nil
	}
	words, _ := slowfs.Within(ctx, filesPatience, func() ([]string, error) { return history.Changed(r.Files), nil })
	if len(words) == 0 {
		return nil
	}
	line := strings.Join(words, " and ") + " changed after the job was queued, and it runs the new version"
	return []monitor.Note{{Kind: changed, Text: line}}
}
