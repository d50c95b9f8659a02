package launch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/health"
	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/mend"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/placement"
)

// recheckPatience keeps a sick card from holding up the end of its job.
const recheckPatience = 5 * time.Second

// Health has the marks on failing GPUs, as *ledger.Ledger does.
type Health interface {
	ReadHealth() (health.Reports, error)
	ChangeHealth(health.Change) error
}

// blame asks the driver about the GPUs of a job that has failed.
func (l Launcher) blame(ctx context.Context, g machine.Grant, symptom mend.Symptom) []mend.Blame {
	if len(g.GPUs) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, recheckPatience)
	defer cancel()
	now, _ := l.Driver.Recheck(ctx, g.GPUs) // without it, there is only the job's output
	return mend.Blames(g.GPUs, now, symptom)
}

func blamedGPUs(blames []mend.Blame) (gpus []placement.GPU) {
	for _, b := range blames {
		gpus = append(gpus, b.GPU)
	}
	return gpus
}

// canMove reports whether the job could ever start on GPUs other than those.
func canMove(r Request, g machine.Grant, blames []mend.Blame) bool {
	if len(blames) == 0 {
		return false
	}
	blamed := placement.UUIDs(blamedGPUs(blames))
	elsewhere := placement.Request{Among: []string{}, Count: len(g.GPUs), Need: r.reservation().Need}
	for _, rating := range g.Ratings {
		if !slices.Contains(blamed, rating.GPU.UUID) {
			elsewhere.Among = append(elsewhere.Among, rating.GPU.UUID)
		}
	}
	_, err := placement.Choose(g.Before, nil, elsewhere)
	refusal, refused := errors.AsType[*placement.Refusal](err)
	return !refused || !refusal.Never
}

// reportHealth marks or clears a job's GPUs. That comes before they are given up, so that
// the next waiter does not get a failing one.
func (l Launcher) reportHealth(r Request, g machine.Grant, began time.Time, e mend.Ending) {
	for _, b := range e.Blamed {
		l.mark(b, began, r.past.Left)
	}
	if e.Kind != mend.Succeeded || !g.HaveFailed {
		return
	}
	for _, gpu := range g.GPUs {
		l.changeHealth(func(all health.Reports) health.Change { return all.Succeeded(os.Geteuid(), gpu.UUID, began) })
	}
}

// mark looks for the same failure on another card only after its own is stored. Of two
// jobs that fail at once, one then sees both.
func (l Launcher) mark(b mend.Blame, began time.Time, left []mend.Blame) {
	mark := health.Report{UUID: b.GPU.UUID, Card: b.GPU.Index, At: l.Now(), Cause: b.Cause, ForAll: b.ByDriver, User: os.Geteuid()}
	marked := l.changeHealth(func(all health.Reports) health.Change { return all.Failed(mark, began) })
	var earlier []int
	for _, other := range left {
		if other.Cause == b.Cause && !other.ByDriver {
			earlier = append(earlier, other.GPU.Index)
		}
	}
	refuted := !b.ByDriver && l.changeHealth(func(all health.Reports) health.Change { return all.Refuted(mark.User, b.Cause, earlier...) })

	values := []ui.Value{ui.Field("label", b.GPU.Label()), ui.Field("uuid", b.GPU.UUID)}
	switch {
	case refuted:
		l.Log.Warn("not-failing", fmt.Sprintf("%s has now shown on two cards, so neither is marked", b.Cause), values...)
	case marked && b.ByDriver:
		l.Log.Warn("failing", fmt.Sprintf("GPU %s is marked as failing for all users: the driver reports %s", b.GPU.Label(), b.Cause), values...)
	case marked:
		l.Log.Warn("failing", fmt.Sprintf("GPU %s is marked as failing for you: the job's output tells of %s", b.GPU.Label(), b.Cause), values...)
	}
}

func (l Launcher) changeHealth(decide func(health.Reports) health.Change) (changed bool) {
	all, _ := l.Health.ReadHealth() // the change reports what is wrong with the directory
	change := decide(all)
	if err := l.Health.ChangeHealth(change); err != nil {
		l.Log.Warn("state", "the health of the job's GPUs is not on record: "+err.Error())
		return false
	}
	return len(change.Add)+len(change.Remove) > 0
}
