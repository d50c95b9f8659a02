package container

import (
	"os"
	"os/signal"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/spawn"
	"github.com/gpurun/gpurun/internal/sys/wire"
)

// The search for a container slows down to this, as during a long pull.
const slowestSearch = time.Second

// An order goes from the launcher to the minder. The first has Terms.
type order struct {
	Terms     *Terms        `json:",omitempty"`
	Container *Container    `json:",omitempty"`
	EndBy     *proc.Instant `json:",omitempty"`
	Holders   []int         `json:",omitempty"`
}

// news goes back: when the container runs, and when it has ended.
type news struct {
	Container Container
	Ended     *Ended `json:",omitempty"`
}

// RunMinder does a minder's work if this process was started as one, and then reports
// true: main must return.
func RunMinder() bool {
	socket, isMinder := spawn.Minder.Socket()
	if !isMinder {
		return false
	}
	m := minding{conn: &wire.Conn[news, order]{FD: socket}, ending: make(chan os.Signal, 1)}
	signal.Notify(m.ending, unix.SIGTERM)
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT)
	spawn.Minder.Assume(socket)
	first, err := m.conn.Receive(time.Time{})
	if err != nil {
		return true
	}
	m.Terms = *first.Terms
	go m.takeOrders()
	m.mind(*first.Container)
	return true
}

// minding is the state of the minder process.
type minding struct {
	Terms
	conn *wire.Conn[news, order]
	// ending hears of the end from the keeper, or from the launcher or its death.
	ending chan os.Signal

	mu       sync.Mutex
	deadline time.Time // as the launcher has told it
	holders  []int
}

func (m *minding) mind(c Container) {
	m.watch(&c)
	byDefault := time.Now().Add(m.Grace)
	ending := Ending{
		Deadline: func() time.Time { return m.deadlineOr(byDefault) },
		Holders:  m.listed,
		Clients:  func() []proc.Stat { return m.clients(c.Label) },
		Timeout:  m.Timeout,
	}
	ended := ending.Run(&c)
	_ = m.conn.Send(news{Container: c, Ended: &ended})
}

// watch looks for the container until it runs, and returns when the job is to end.
func (m *minding) watch(c *Container) {
	began := time.Now()
	for !c.Ran {
		select {
		case <-m.ending:
			return
		case <-time.After(min(max(enginePause, time.Since(began)/20), slowestSearch)):
		}
		_, _ = c.look()
	}
	m.conn.Offer(news{Container: *c})
	<-m.ending
}

func (m *minding) takeOrders() {
	for {
		o, err := m.conn.Receive(time.Time{})
		m.mu.Lock()
		if o.EndBy != nil {
			m.deadline = o.EndBy.Time()
		} else if err == nil {
			m.holders = o.Holders
		}
		m.mu.Unlock()
		if o.EndBy != nil || err != nil {
			select {
			case m.ending <- unix.SIGTERM:
			default:
			}
		}
		if err != nil {
			return
		}
	}
}

func (m *minding) deadlineOr(other time.Time) time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.deadline.IsZero() {
		return other
	}
	return m.deadline
}

func (m *minding) listed() []int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.holders
}

// clients are the job's processes that have the label among their arguments.
func (m *minding) clients(label string) []proc.Stat {
	job := proc.Descendants(proc.Living(m.Supervisors), nil)
	return slices.DeleteFunc(job, func(p proc.Stat) bool { return !slices.Contains(proc.Cmdline(p.PID), label) })
}
