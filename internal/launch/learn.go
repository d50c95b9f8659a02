package launch

import (
	"context"
	"fmt"
	"slices"

	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

// learnSize turns --min-free auto into a size, or else into --exclusive.
func (l Launcher) learnSize(ctx context.Context, wanted GPUs, past History) (GPUs, error) {
	snapshot, err := l.Driver.Snapshot(ctx)
	if err != nil {
		return wanted, err
	}
	candidates, err := wanted.Apply(snapshot.GPUs)
	if err != nil {
		return wanted, err
	}
	lesson, unknown := past.Learn(ctx)
	hasRoom := func(g placement.GPU) bool { return g.Free+g.Used-g.Overhead >= lesson.Need }
	switch {
	case ctx.Err() != nil:
		return wanted, ctx.Err()
	case unknown != nil:
		wanted.Exclusive = true
		l.Log.Info("auto", fmt.Sprintf("%v; taking an idle GPU", unknown))
	case !slices.ContainsFunc(candidates.GPUs, hasRoom):
		wanted.Exclusive = true
		line := fmt.Sprintf("an earlier run peaked at %s, which leaves no room to share; taking an idle GPU", text.Bytes(lesson.Peak))
		l.Log.Info("auto", line, ui.Field("peak_bytes", lesson.Peak))
	default:
		wanted.Size = &placement.Size{Bytes: lesson.Need}
		whose := "this script, with other arguments,"
		if lesson.Exact {
			whose = "this command"
		}
		line := fmt.Sprintf("reserving %s, since %s has peaked at %s", wanted.Size, whose, text.Bytes(lesson.Peak))
		l.Log.Info("auto", line, ui.Field("reserved_bytes", lesson.Need), ui.Field("peak_bytes", lesson.Peak))
	}
	return wanted, nil
}
