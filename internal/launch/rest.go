package launch

import (
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	"github.com/gpurun/gpurun/internal/sys/spawn"
	"github.com/gpurun/gpurun/internal/sys/threads"
	"github.com/gpurun/gpurun/supervisor"
)

const (
	// spareThreads is for a job that uses up the user's process limit. Each goroutine
	// in a system call takes a thread, and under stress five are needed.
	spareThreads = 8
	// restingThreads must do while another job has used the limit up. Four are the
	// runtime's own, one waits for events, two may be in system calls (the wait and its
	// heartbeat), and the runtime wants one more to hand over to.
	restingThreads = 8
	// wakingThreads are the spare ones, and those that a probe and a keeper make meanwhile.
	wakingThreads = spareThreads + 20
	// launchThreads are all that a launch may need at once. A waiter's own probe has some.
	launchThreads = restingThreads + wakingThreads + 8
	// restAfter keeps the work of resting out of the way of a launch, and of a short wait.
	restAfter = time.Second
)

// checkLimit tells a limit that is too low from one that is used up for now, which a waiter
// outlasts. A waiter also outlasts a limit that is lowered later.
var checkLimit = sync.OnceValue(func() error { return threads.CheckLimit(launchThreads) })

// A footprint is the threads and the memory of this process. It has spare threads while
// it has a keeper, and gives all that it can back while it sleeps in the queue, as
// hundreds may.
type footprint struct {
	mu       sync.Mutex
	hasSpare bool
	rested   bool
	rest     *time.Timer // nil while there is a keeper
}

// newJob starts a keeper.
func (f *footprint) newJob() (Job, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.rested && !f.hasSpare {
		if err := threads.CheckRoom(wakingThreads); err != nil {
			return nil, fmt.Errorf("cannot start the job: %w", err)
		}
	}
	job, err := supervisor.New()
	if errors.Is(err, syscall.EAGAIN) {
		return nil, fmt.Errorf("your processes and threads have used up 'ulimit -u': %w", err)
	}
	if err != nil {
		return nil, err
	}
	f.rest = nil
	if !f.hasSpare {
		spawn.ReserveThreads(spareThreads)
		f.hasSpare = true
	}
	return restingJob{job, f}, nil
}

func (f *footprint) restSoon() {
	f.mu.Lock()
	defer f.mu.Unlock()
	var timer *time.Timer
	timer = time.AfterFunc(restAfter, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.rest == timer {
			f.shrink()
		}
	})
	f.rest = timer
}

func (f *footprint) shrink() {
	// Otherwise garbage would grow to 4 MiB before it is collected.
	debug.SetGCPercent(25)
	debug.FreeOSMemory()
	threads.Shed(restingThreads)
	f.rested, f.hasSpare = true, false
}

// A restingJob lets the process rest when its keeper is let go unused.
type restingJob struct {
	*supervisor.Job
	footprint *footprint
}

func (j restingJob) Close() {
	unused := j.PID() == 0
	j.Job.Close()
	if unused {
		j.footprint.restSoon()
	}
}
