package container

import (
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/spawn"
	"github.com/gpurun/gpurun/internal/sys/wire"
)

const (
	// A minder that is killed is replaced this often, each time after a pause.
	replacements = 3
	replaceAfter = time.Second
)

// Terms are what a minder knows of the job.
type Terms struct {
	// Grace is for when the launcher has died. Timeout is an Ending's.
	Grace, Timeout time.Duration
	// Supervisors are the launcher and the keeper.
	Supervisors []proc.ID
}

// A Minder is a helper process that finds a job's container, and ends it when the
// job ends or the launcher dies. It is a process of its own because the supervisors
// can start no program while the job runs, and must never wait on an engine.
type Minder struct {
	terms   Terms
	running chan struct{}
	done    chan Ended

	mu        sync.Mutex
	helper    *spawn.Helper
	conn      *wire.Conn[order, news] // nil while there is no helper
	container Container
	claim     *os.File
	deadline  time.Time
	holders   []int
}

// StartMinder comes before the job starts. The minder keeps the claim's file open.
func StartMinder(c Container, terms Terms, claim *os.File) (*Minder, proc.ID, error) {
	m := &Minder{terms: terms, container: c, claim: claim, running: make(chan struct{}), done: make(chan Ended, 1)}
	id, err := m.start()
	return m, id, err
}

func (m *Minder) start() (proc.ID, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	helper, err := spawn.Minder.Start()
	if err != nil {
		return proc.ID{}, err
	}
	stat, _ := proc.ReadStat(helper.PID)
	m.helper, m.conn = helper, &wire.Conn[order, news]{FD: helper.Socket}
	var files []int
	if m.claim != nil {
		files = append(files, int(m.claim.Fd()))
	}
	// A failure shows as its death.
	_ = m.conn.Send(order{Terms: &m.terms, Container: &m.container}, files...)
	m.offer(order{Holders: m.holders})
	if !m.deadline.IsZero() {
		m.offer(order{EndBy: new(proc.InstantOf(m.deadline))})
	}
	return stat.ID, nil
}

func (m *Minder) offer(o order) {
	if m.conn != nil {
		m.conn.Offer(o)
	}
}

// Events are what Follow tells of.
type Events struct {
	// Replaced hears of each successor to a helper that was killed.
	Replaced func(proc.ID)
	// Unseen hears that the container runs, but that /proc does not show it.
	Unseen func(Container)
}

// Follow listens to the helper until the container has ended.
func (m *Minder) Follow(tell Events) {
	ended := m.listen(tell)
	for tries := 0; ended == nil && tries < replacements; tries++ {
		time.Sleep(replaceAfter)
		if id, err := m.start(); err == nil {
			tell.Replaced(id)
			ended = m.listen(tell)
		}
	}
	if ended == nil {
		ended = new(Ended{Doubt: "the process that minded it was killed"}.last(m.Container(), absent, nil))
	}
	m.done <- *ended
}

// listen returns nil if the helper died before the container had ended.
func (m *Minder) listen(tell Events) *Ended {
	defer m.dismiss()
	for {
		n, err := m.conn.Receive(time.Time{})
		if err != nil {
			return nil
		}
		if n.Container.Ran && n.Container.Top.PID == 0 && !m.Container().Ran && n.Ended == nil {
			tell.Unseen(n.Container)
		}
		m.learn(n.Container)
		if n.Ended != nil {
			return n.Ended
		}
	}
}

func (m *Minder) learn(c Container) {
	m.mu.Lock()
	defer m.mu.Unlock()
	isFirstSight := c.Top.PID != 0 && m.container.Top.PID == 0
	m.container = c
	if isFirstSight {
		close(m.running)
	}
}

func (m *Minder) dismiss() {
	m.mu.Lock()
	defer m.mu.Unlock()
	_ = unix.Close(m.conn.FD)
	m.conn = nil
	m.helper.Wait(time.Second)
}

// Running is closed once the container's processes are known.
func (m *Minder) Running() <-chan struct{} { return m.running }

// Container returns what is known so far.
func (m *Minder) Container() Container {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.container
}

// SetHolders passes on what Listed has found.
func (m *Minder) SetHolders(pids []int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !slices.Equal(pids, m.holders) {
		m.holders = pids
		m.offer(order{Holders: pids})
	}
}

// Ending reports whether EndBy has been called.
func (m *Minder) Ending() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return !m.deadline.IsZero()
}

// EndBy has the container ended. The earliest deadline stands.
func (m *Minder) EndBy(deadline time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.deadline.IsZero() || deadline.Before(m.deadline) {
		m.deadline = deadline
		m.offer(order{EndBy: new(proc.InstantOf(deadline))})
		m.helper.Signal(unix.SIGCONT)
	}
}

// Wait comes after EndBy.
func (m *Minder) Wait() Ended { return <-m.done }
