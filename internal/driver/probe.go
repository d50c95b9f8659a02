package driver

import (
	"errors"
	"os"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/spawn"
	"github.com/gpurun/gpurun/internal/sys/wire"
	"github.com/gpurun/gpurun/placement"
)

const (
	// A card that takes this long gets company: the next is read beside it.
	slowCard = 100 * time.Millisecond
	// sidePatience is the wait for GPUs outside the focus.
	sidePatience = time.Second
)

// RunProbe does the probe's work if this process was started as one, and then
// reports true: main must return.
func RunProbe() bool {
	socket, ok := spawn.Probe.Socket()
	if !ok {
		return false
	}
	// The main thread only reads the socket, so that the probe ends with its
	// parent even when the driver hangs.
	opened := make(chan struct{})
	var lib *library
	var failure *Error
	spawn.Probe.Assume(socket)
	go func() {
		defer close(opened)
		lib, failure = open()
	}()
	// The heap would otherwise grow to 4 MiB between collections.
	debug.SetGCPercent(25)
	Rehearse()

	conn := wire.Conn[reply, request]{FD: socket}
	var sending sync.Mutex
	for {
		req, err := conn.Receive(time.Time{})
		if err != nil {
			return true
		}
		deadline := time.Now().Add(req.Patience)
		go func() {
			<-opened
			answer := reply{Serial: req.Serial, Error: failure}
			if failure == nil {
				answer.Reading = lib.read(req.Query, deadline)
			}
			sending.Lock()
			defer sending.Unlock()
			_ = conn.Send(answer)
		}()
	}
}

// read takes the cards one after another, since the driver serves one call at a
// time. A card that is slow or stuck does not hold up the rest.
func (lib *library) read(q Query, deadline time.Time) Reading {
	cards := slices.Clone(lib.cards)
	focused := func(c *card) bool { return len(q.Focus) == 0 || c.hasAny(q.Focus) }
	if q.Only != nil {
		cards = slices.DeleteFunc(cards, func(c *card) bool { return !slices.Contains(q.Only, c.index) })
	}
	results := make([]atomic.Pointer[[]placement.GPU], len(cards))
	var next, left atomic.Int32
	left.Store(int32(len(cards)))
	finished := make(chan struct{})
	work := func() {
		for i := int(next.Add(1)) - 1; i < len(cards); i = int(next.Add(1)) - 1 {
			gpus := cards[i].read(q)
			if results[i].Store(&gpus); left.Add(-1) == 0 {
				close(finished)
			}
		}
	}

	began := time.Now()
	for waiting := len(cards) > 0; waiting; {
		go work()
		select {
		case <-finished:
			waiting = false
		case <-time.After(slowCard):
			focusPending := false
			for i, c := range cards {
				focusPending = focusPending || results[i].Load() == nil && (focused(c) || !lib.knows(q.Focus))
			}
			waiting = time.Now().Before(deadline) && (focusPending || time.Since(began) < sidePatience)
		}
	}

	r := Reading{Unlisted: lib.unlisted}
	for i, c := range cards {
		if gpus := results[i].Load(); gpus != nil {
			r.GPUs = append(r.GPUs, *gpus...)
		} else {
			r.GPUs = append(r.GPUs, c.failed(placement.Silent)...)
		}
	}
	r.Links = lib.links(q.Links)
	if q.Depth == Full || proc.InContainer() {
		r.Version = lib.version()
	}
	r.Unsized = lib.wsl || proc.InContainer() && older(r.Version, 565, 0)
	r.ForeignPIDs = lib.foreignPIDs(r)
	r.MPS = lib.sawMPS.Load() || mpsConfigured()
	r.Finished = proc.Uptime()
	return r
}

func (lib *library) knows(uuids []string) bool {
	return !slices.ContainsFunc(uuids, func(uuid string) bool { return lib.find(uuid) == nil })
}

func (lib *library) find(uuid string) *card {
	if i := slices.IndexFunc(lib.cards, func(c *card) bool { return c.hasAny([]string{uuid}) }); i >= 0 {
		return lib.cards[i]
	}
	return nil
}

// foreignPIDs decides whether the driver's PIDs can be looked up here. In a
// container, drivers before 535.113.01 give the host's, and so does any driver
// that lists PIDs of which none exists here when it is first asked.
func (lib *library) foreignPIDs(r Reading) bool {
	if !proc.InContainer() {
		return false
	}
	lib.pidsOnce.Do(func() {
		listed, local := 0, 0
		for _, g := range r.GPUs {
			for _, p := range g.Processes {
				if listed++; proc.Exists(p.PID) {
					local++
				}
			}
		}
		lib.foreign = older(r.Version, 535, 113) || listed > 0 && local == 0
	})
	return lib.foreign
}

func mpsConfigured() bool {
	_, err := os.Lstat("/tmp/nvidia-mps/control")
	return os.Getenv("CUDA_MPS_PIPE_DIRECTORY") != "" || !errors.Is(err, os.ErrNotExist)
}
