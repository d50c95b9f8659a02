package launch

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"syscall"
	"time"

	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/sys/slowfs"
	"github.com/gpurun/gpurun/supervisor"
)

// lastPatience is what the report and the last lines get once gpurun has been asked
// to end. It is not zero, because a second SIGTERM must not cost a healthy report.
const lastPatience = 3 * time.Second

// A phase is a stretch of a launch in which a signal means one thing.
type phase int

const (
	starting  phase = iota // it prevents the job
	running                // it reaches the job; the supervisor catches all but machine.CancelSignal itself
	verifying              // Ctrl-C skips the wait, and the others ask for what is under way
	closing                // it bounds the wait for a file system or a terminal
)

// signals gives each signal its meaning. Each phase has a context.
type signals struct {
	done chan struct{}
	// whoCancels names the sender of machine.CancelSignal, unless that is the job's user.
	whoCancels func() string

	mu        sync.Mutex
	phase     phase
	ctx       context.Context
	cancel    context.CancelCauseFunc
	job       Job
	received  syscall.Signal // the latest, or zero
	hasRun    bool
	cancelled bool
	canceller string
}

func (l Launcher) watchSignals(r Request) *signals {
	s := &signals{done: make(chan struct{}), whoCancels: func() string { return l.WhoCancels(r.ID) }}
	s.enter(starting)
	go func() {
		for {
			select {
			case received := <-l.Signals:
				s.handle(received)
			case <-s.done:
				return
			}
		}
	}()
	return s
}

func (s *signals) stop() { close(s.done) }

func (s *signals) enter(p phase) context.Context {
	s.phase = p
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	return s.ctx
}

func (s *signals) handle(received syscall.Signal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.received = received
	if received == machine.CancelSignal {
		s.canceller = cmp.Or(s.canceller, s.whoCancels())
	}
	switch s.phase {
	case starting:
		s.cancel(s.notStarted())
	case running:
		if received == machine.CancelSignal {
			s.cancelled = true
			s.job.Terminate()
		} else {
			s.job.Signal(received)
		}
	case verifying:
		if received == syscall.SIGINT {
			s.cancel(nil)
		}
	case closing:
		s.cancelSoon()
	}
}

func (s *signals) notStarted() error {
	result := "the job was not started"
	if s.hasRun {
		result = "the job was not run again"
	}
	if s.received == machine.CancelSignal {
		return report.CancelledWhileQueued(s.canceller, result)
	}
	return report.Failure{Err: errors.New("interrupted; " + result), Status: report.Status(s.received), EndedBy: report.Request}
}

func (s *signals) cancelSoon() {
	cancel := s.cancel
	time.AfterFunc(lastPatience, func() { cancel(slowfs.ErrNoAnswer) })
}

func (s *signals) askedToEnd() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.received != 0
}

// wasCancelled reports whether `gpurun cancel` reached the running job, and whose it was.
func (s *signals) wasCancelled() (cancelled bool, by string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cancelled, s.canceller
}

// beforeJob returns the context that any signal cancels, with the launch's error.
func (s *signals) beforeJob() context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ctx
}

// startJob starts the job unless a signal has come. Each signal thus either
// prevents the job or reaches it.
func (s *signals) startJob(job Job, c supervisor.Command) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := context.Cause(s.ctx); err != nil {
		return err
	}
	if err := job.Start(c); err != nil {
		return err
	}
	s.phase, s.job = running, job
	return nil
}

// afterJob returns the context of the verification.
func (s *signals) afterJob() context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.enter(verifying)
}

// beforeRestart starts over. A signal that came since the job ended prevents the next run.
func (s *signals) beforeRestart() context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hasRun = true
	ctx := s.enter(starting)
	if s.received != 0 {
		s.cancel(s.notStarted())
	}
	return ctx
}

// afterOutcome returns the context of the last writes.
func (s *signals) afterOutcome(o report.Outcome) context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	ctx := s.enter(closing)
	// The supervisor has had the signals that came while the job ran.
	endedOnRequest := o.Run != nil && o.Run.EndedBy == report.Request
	if s.received != 0 || endedOnRequest || endedByUser(o.Status()) {
		s.cancelSoon()
	}
	return ctx
}
