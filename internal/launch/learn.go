package launch

import (
	"context"
	"fmt"
	"slices"

	"github.com/gpurun/gpurun/internal/report/history"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/placement/machine"
)

// A sizer turns --min-free auto into a size, or else into --exclusive.
type sizer struct {
	log  *ui.Log
	past History
	// now is asked, with what has been learned.
	asked, now GPUs
}

// first learns on arrival.
func (s *sizer) first(ctx context.Context, driver Driver) error {
	snapshot, err := driver.Snapshot(ctx)
	if err != nil {
		return err
	}
	candidates, err := s.asked.Apply(snapshot.GPUs)
	if err != nil {
		return err
	}
	lesson, unknown := s.past.Learn(ctx)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case unknown != nil:
		s.now.Exclusive = true
		s.log.Info("auto", fmt.Sprintf("%v; taking an idle GPU", unknown))
	default:
		s.now = s.asked.taught(lesson, candidates)
		s.say(lesson)
	}
	return nil
}

// again learns in the queue. A history that no longer answers changes nothing.
func (s *sizer) again(ctx context.Context, candidates machine.Candidates) machine.Request {
	if lesson, err := s.past.Learn(ctx); err == nil {
		before := s.now
		s.now = s.asked.taught(lesson, candidates)
		if s.now.size() != before.size() {
			s.say(lesson)
		}
	}
	return Request{GPUs: s.now}.reservation()
}

func (g GPUs) taught(lesson history.Lesson, candidates machine.Candidates) GPUs {
	hasRoom := func(gpu placement.GPU) bool { return gpu.Free+gpu.Used-gpu.Overhead >= lesson.Need }
	if slices.ContainsFunc(candidates.GPUs, hasRoom) {
		g.Size = &placement.Size{Bytes: lesson.Need}
	} else {
		g.Exclusive = true
	}
	return g
}

func (g GPUs) size() placement.Size {
	if g.Size == nil {
		return placement.Size{}
	}
	return *g.Size
}

func (s *sizer) say(lesson history.Lesson) {
	peak := ui.Field("peak_bytes", lesson.Peak)
	if s.now.Size == nil {
		s.log.Info("auto", fmt.Sprintf("an earlier run peaked at %s, which leaves no room to share; taking an idle GPU", text.Bytes(lesson.Peak)), peak)
		return
	}
	whose := "this script, with other arguments,"
	if lesson.Exact {
		whose = "this command"
	}
	line := fmt.Sprintf("reserving %s, since %s has peaked at %s", s.now.Size, whose, text.Bytes(lesson.Peak))
	s.log.Info("auto", line, ui.Field("reserved_bytes", lesson.Need), peak)
}
