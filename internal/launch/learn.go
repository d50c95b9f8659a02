package launch

import (
	"context"
	"fmt"
	"slices"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

// A sizer turns --min-free auto into a size, or else into --exclusive.
type sizer struct {
	log  *ui.Log
	past History
	// now is asked, with what has been learned.
	asked, now job.GPUs
}

// first learns on arrival.
func (s *sizer) first(ctx context.Context, driver Driver) error {
	snapshot, err := driver.Snapshot(ctx)
	if err != nil {
		return err
	}
	candidates, err := filterOf(s.asked).Apply(snapshot.GPUs)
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
		s.now = taught(s.asked, lesson, candidates)
		s.say(lesson)
	}
	return nil
}

// again learns in the queue. A history that no longer answers changes nothing.
func (s *sizer) again(ctx context.Context, candidates machine.Candidates) machine.Request {
	if lesson, err := s.past.Learn(ctx); err == nil {
		before := s.now
		s.now = taught(s.asked, lesson, candidates)
		if sizeOf(s.now) != sizeOf(before) {
			s.say(lesson)
		}
	}
	var revised Request
	revised.GPUs = s.now
	return revised.reservation()
}

func taught(g job.GPUs, lesson history.Lesson, candidates machine.Candidates) job.GPUs {
	hasRoom := func(gpu placement.GPU) bool { return gpu.Free+gpu.Used-gpu.Overhead >= lesson.Need }
	if slices.ContainsFunc(candidates.GPUs, hasRoom) {
		g.Size = &placement.Size{Bytes: lesson.Need}
	} else {
		g.Exclusive = true
	}
	return g
}

func sizeOf(g job.GPUs) placement.Size {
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
