package queue

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gpurun/gpurun/internal/driver"
	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/placement"
)

// acquire asks once, without waiting, in a real directory and on idle cards.
func acquire(book *ledger.Ledger, cards int, want ledger.Want, changes ...func(*Launcher)) (Result, error) {
	s := newLab(cards).Snapshot
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	want.Last = true
	r := Request{Candidates: s.GPUs, Record: ledger.Record{Version: ledger.Version, ID: ledger.NewID(), Since: time.Now(), Exclusive: !want.DryRun, Want: want}}
	l := Launcher{
		Read: func(context.Context, driver.Query) (driver.Reading, error) {
			return driver.Reading{Snapshot: s, Finished: proc.Uptime()}, nil
		},
		Prepare: func(wantsKeeper bool) (keeper proc.ID, _ error) {
			if wantsKeeper {
				keeper.PID = 1
			}
			return keeper, nil
		},
		Revise: func(_ context.Context, r Request, _ placement.Snapshot) (Request, error) { return r, nil },
		Tell:   func(View, Decision) { cancel() },
	}
	for _, change := range changes {
		change(&l)
	}
	return Acquire(ctx, book, l, r, nil)
}

func TestASizeThatIsLearnedDuringATryIsUsed(t *testing.T) {
	const size = 2 << 30
	learned := false
	result, err := acquire(&ledger.Ledger{Path: t.TempDir()}, 1, ledger.Want{Learns: true}, func(l *Launcher) {
		l.Learn = func(context.Context) { learned = true }
		l.Revise = func(_ context.Context, r Request, _ placement.Snapshot) (Request, error) {
			if learned {
				r.Exclusive, r.Want.Reserve, r.Want.Need = false, true, placement.Size{Bytes: size}
			}
			return r, nil
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	defer result.Claim.Release()
	equal(t, "exclusive", result.Terms.Record.Exclusive, false)
	equal(t, "reserved", result.Choice.Shares[0].Reserved, size)
}

// Claims come and go so fast that their numbers are reused all the time, and those links
// are deleted too. Only the second reading then keeps the claims apart.
func TestAnExclusiveClaimIsNeverHeldTwice(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state")
	var holders, wins atomic.Int32
	var wg sync.WaitGroup
	for range 6 {
		wg.Go(func() {
			book := &ledger.Ledger{Path: path}
			for wins.Load() < 300 && !t.Failed() {
				result, err := acquire(book, 1, ledger.Want{})
				if errors.Is(err, context.Canceled) {
					_ = os.Remove(filepath.Join(path, "order.0"))
					continue
				}
				if result.Claim == nil {
					t.Error(err)
					return
				}
				if wins.Add(1); holders.Add(1) > 1 {
					t.Error("booked twice")
				}
				result.Claim.Note(func(n *ledger.Note) { n.Top = 1 })
				holders.Add(-1)
				result.Claim.Release()
			}
		})
	}
	wg.Wait()
}

func TestSimultaneousChoicesGetACardEach(t *testing.T) {
	for range 20 {
		path := filepath.Join(t.TempDir(), "state")
		var times [4]atomic.Int32
		var wg sync.WaitGroup
		for range times {
			wg.Go(func() {
				result, err := acquire(&ledger.Ledger{Path: path}, len(times), ledger.Want{DryRun: true, Need: placement.Size{Bytes: 1 << 20}})
				if err != nil || times[result.Choice.GPUs[0].Index].Add(1) > 1 {
					t.Errorf("got %v, %v", placement.UUIDs(result.Choice.GPUs), err)
				}
			})
		}
		wg.Wait()
	}
}

// The record names no launcher, so there is nobody to signal.
func TestCancelTellsOfAJobThatOutlivesItsSupervisors(t *testing.T) {
	book := &ledger.Ledger{Path: filepath.Join(t.TempDir(), "state")}
	record := ledger.Record{Version: ledger.Version, ID: "a", Scope: proc.Here(), Shares: []ledger.Share{{UUID: "GPU-a"}}}
	claim, err := book.Claim(record, ledger.State{}, nil)
	if err != nil {
		t.Fatal(err)
	}
	state, _ := book.Read()
	survivor, _ := proc.ReadStat(os.Getpid())
	claim.Abandon([]proc.ID{survivor.ID})

	cancelled, err := Cancel(book, state.Jobs)
	if _, left := errors.AsType[*LeftoversError](err); !left || cancelled.Running != 1 {
		t.Fatalf("got %+v, %v", cancelled, err)
	}
}
