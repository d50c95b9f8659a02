package hosts

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gpurun/gpurun/internal/ui/text"
)

const (
	// atOnce is how many logins begin together. A jump host gets them all, and by
	// default drops some from the tenth on.
	atOnce = 8
	// Each question is a login, so one that fails is tried ever more rarely.
	leastPause, mostPause = 3 * time.Second, time.Minute
)

// A Survey asks hosts side by side, and keeps each one's latest answer.
type Survey struct {
	question Question
	logins   chan struct{}
	// complete is closed once each host has answered or failed.
	complete chan struct{}
	stop     context.CancelFunc
	askers   sync.WaitGroup

	mu      sync.Mutex
	answers View
}

// Start asks each host once or, with again, until the survey is closed.
func Start(ctx context.Context, names []string, q Question, again bool) *Survey {
	ctx, stop := context.WithCancel(ctx)
	s := &Survey{question: q, logins: make(chan struct{}, atOnce), complete: make(chan struct{}), stop: stop}
	for _, name := range names {
		answer := failed(name, errors.New("no answer yet"))
		answer.pending = true
		s.answers = append(s.answers, answer)
	}
	for i, name := range names {
		s.askers.Go(func() { s.follow(ctx, i, name, again) })
	}
	return s
}

// Complete is closed once each host has answered or failed.
func (s *Survey) Complete() <-chan struct{} { return s.complete }

// View returns the latest answers, in the order of the hosts.
func (s *Survey) View() View {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.answers)
}

// Close returns when no ssh is left.
func (s *Survey) Close() {
	s.stop()
	s.askers.Wait()
}

func (s *Survey) follow(ctx context.Context, i int, host string, again bool) {
	pause := leastPause
	for {
		answer := s.ask(ctx, host)
		s.keep(i, answer)
		if !again {
			return
		}
		if answer.Error == nil {
			pause = leastPause
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		pause = min(2*pause, mostPause)
	}
}

// ask counts the wait for a login against the timeout. A slow host gives up its place
// soon enough for the last of maxHosts to have half of that.
func (s *Survey) ask(ctx context.Context, host string) Answer {
	timeout := s.question.Timeout
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out: no answer in %s", text.Duration(timeout)))
	defer cancel()

	s.logins <- struct{}{}
	release := sync.OnceFunc(func() { <-s.logins })
	defer release()
	slow := time.AfterFunc(min(timeout/(2*maxHosts/atOnce), time.Second), release)
	defer slow.Stop()
	return s.question.ask(ctx, host)
}

func (s *Survey) keep(i int, answer Answer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	wasPending := s.answers[i].pending
	s.answers[i] = answer
	if wasPending && !slices.ContainsFunc(s.answers, func(a Answer) bool { return a.pending }) {
		close(s.complete)
	}
}
