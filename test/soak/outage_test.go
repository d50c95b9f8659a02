//go:build soak

package soak

import (
	"context"
	"math/rand/v2"
	"os"
	"strings"
	"time"

	"github.com/gpurun/gpurun/test/rig"
)

// outage brings about the n-th of the faults that waiters must sit out, for 1 to 3 s.
func (s *soak) outage(ctx context.Context, r *rand.Rand, n int) {
	lasts := time.Second + time.Duration(r.Int64N(int64(2*time.Second)))
	state := s.m.Path("state")
	switch n % 4 {
	case 0:
		_ = os.Chmod(state, 0o555) // a stand-in for gpurun may not have made it
		pause(ctx, lasts)
		_ = os.Chmod(state, os.ModeSticky|0o777)
	case 1:
		s.breakMachine(ctx, strings.ReplaceAll(healthy, "24G\n", "24G fault=lost\n"), lasts)
	case 2:
		// A launch that has yet to queue cannot see the deleted claim of another user's
		// suspended gpurun, so none arrives until those have woken.
		s.arrivals.Lock()
		defer s.arrivals.Unlock()
		pause(ctx, time.Second)
		_ = os.RemoveAll(state)
		pause(ctx, lasts)
	case 3:
		s.breakMachine(ctx, "init unknown\n"+healthy, lasts)
	}
}

// breakMachine keeps new launches out, which would all fail at once and use up the jobs.
func (s *soak) breakMachine(ctx context.Context, description string, lasts time.Duration) {
	s.arrivals.Lock()
	defer s.arrivals.Unlock()
	s.m.Set(description)
	pause(ctx, lasts)
	s.m.Set(healthy)
}

// wasDropped reports whether a job lost its place in the queue, or left it without a
// claim. One that is short of descriptors or processes may, and so may one whose
// keeper is killed.
func wasDropped(p plan, r rig.Result) bool {
	if p.limits != "" || strings.Contains(p.ending, "keeper") || !strings.Contains(r.Stderr, "in line") {
		return false
	}
	failedInQueue := r.Code == 125 && !strings.Contains(r.Stderr, "using GPU")
	return failedInQueue || strings.Contains(r.Stderr, "without a reservation")
}
