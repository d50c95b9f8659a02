package launch

import (
	"context"
	"fmt"

	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

// sayWhyQueued tells whoever detaches a job that it cannot start at once. They will not
// see the lines that follow.
func (l Launcher) sayWhyQueued(ctx context.Context, r Request, after []string, e machine.Event) {
	if !r.Detach || r.isRestart() {
		return
	}
	queued := "job " + r.ID + " is queued, and waits for "
	forGPUs := queued + e.Wants.String() + e.Among.Note()
	switch {
	case len(after) > 0:
		l.Log.Info("waits", queued+"job "+text.List(after, maxNamed))
	case e.Reason != "":
		l.Log.Info("waits", forGPUs+"; "+e.Reason)
	default:
		l.Log.Info("waits", forGPUs)
		l.suggestSharing(ctx, r, e.Wants)
	}
}

// suggestSharing is for a job that waits for whole cards only because it has no size.
func (l Launcher) suggestSharing(ctx context.Context, r Request, wants placement.Request) {
	if r.Size != nil || r.LearnSize || r.Exclusive {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, explainPatience)
	defer cancel()
	s, err := l.Driver.Snapshot(ctx)
	if err != nil {
		return
	}
	claims, err := l.Ledger.Claims(s)
	if err != nil {
		return
	}
	wants.Exclusive, wants.AmongSiblings = false, false
	choice, err := placement.Choose(s, claims, wants)
	if err != nil {
		return
	}
	room := text.Bytes(leastAvailable(choice))
	l.Log.Info("hint", fmt.Sprintf("hint: with -m SIZE it would share a card: there is room for %s on %s", room, placement.Describe(choice.GPUs...)))
}
