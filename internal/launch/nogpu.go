package launch

import (
	"cmp"
	"context"

	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/queue"
	"github.com/gpurun/gpurun/supervisor/process"
)

// An Aside keeps a job that has no claim within the reach of `status` and `cancel`, as
// *ledger.Aside does.
type Aside interface {
	Update(ledger.Progress)
	Leave()
}

func standAside(r Request) Aside {
	book := &ledger.Ledger{Path: ledger.DefaultPath()}
	record := ledger.Record{ID: r.ID, Name: r.Name, Ending: r.reservation().EndsWithin}
	return book.StandAside(record, r.Command)
}

// acquireNoGPU is acquire for a job that needs no GPU, or does without one.
func (l Launcher) acquireNoGPU(ctx context.Context, r Request, p parts, after dependencies) (Lease, error) {
	l.Driver.Close()
	if !r.isRestart() {
		*p.aside = l.StandAside(r)
	}
	aside := *p.aside
	if len(after.pending) > 0 {
		aside.Update(ledger.Progress{Hold: queue.Following})
		l.sayWhyQueued(ctx, r, after.pending, machine.Event{})
	}
	var err error
	if r.isRestart() {
		err = p.steering.awaitAside(ctx, r.backOff, showHold(aside, queue.BackingOff))
	} else {
		err = after.awaitWithoutGPU(ctx, r, p, showHold(aside, queue.Following))
	}
	if err != nil {
		aside.Leave()
		return Lease{}, err
	}
	aside.Update(ledger.Progress{Started: true})
	return Lease{Grant: machine.Grant{ID: r.ID}, Claim: asideClaim{Claim: noClaim(), aside: aside}}, nil
}

func showHold(aside Aside, otherwise string) func(hold string) {
	return func(hold string) { aside.Update(ledger.Progress{Hold: cmp.Or(hold, otherwise)}) }
}

// An asideClaim claims nothing.
type asideClaim struct {
	Claim
	aside Aside
}

func (c asideClaim) Release(...process.ID) { c.aside.Leave() }
func (c asideClaim) Requeue(...process.ID) { c.aside.Update(ledger.Progress{Hold: queue.BackingOff}) }
