package ledger

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/placement"
)

const gib = 1 << 30

func oneCard(used int64) placement.Snapshot {
	return placement.Snapshot{GPUs: []placement.GPU{{UUID: "GPU-a", Total: 25 * gib, Free: 24*gib - used, Used: used, Listed: true}}}
}

// A script is a driver and a launcher. Once it is queued, every reading fails.
type script struct {
	applicant Applicant
	queued    bool
	outages   []string
}

func (s *script) Read(context.Context, []int) (Reading, error) {
	if s.queued {
		return Reading{}, errors.New("the driver is down")
	}
	return Reading{Snapshot: oneCard(20 * gib), Finished: proc.Uptime()}, nil
}

func (s *script) Apply(context.Context, placement.Snapshot) (Applicant, error) {
	return s.applicant, nil
}
func (s *script) Close()                              {}
func (s *script) StandBy()                            {}
func (s *script) Ready(context.Context) error         { return nil }
func (s *script) Learn(context.Context)               {}
func (s *script) Blocked(Attempt, error)              {}
func (s *script) AwaitingYield([]Entry)               {}
func (s *script) Prepare() error                      { return nil }
func (s *script) AwaitingEnd(Endings)                 {}
func (s *script) Queued(Attempt)                      { s.queued = true }
func (s *script) Waiting(int)                         {}
func (s *script) Outage(cause error, _ time.Duration) { s.outages = append(s.outages, cause.Error()) }

func TestAWaiterGivesUpOnALongOutage(t *testing.T) {
	defer func(long, retry time.Duration) { longOutage, outageRetry = long, retry }(longOutage, outageRetry)
	longOutage, outageRetry = 50*time.Millisecond, time.Millisecond

	l := Ledger{Path: filepath.Join(t.TempDir(), "state")}
	request := placement.Request{Need: placement.Size{Bytes: 10 * gib}}
	s := &script{applicant: Applicant{ID: "a", Since: time.Now(), Request: request, Waits: true, Keeper: proc.ID{PID: 1}}}
	_, err := l.Acquire(t.Context(), s, s)
	if _, ok := errors.AsType[*OutageError](err); !ok || err.Error() != "the driver is down" || time.Since(s.applicant.Since) < longOutage {
		t.Fatalf("got %v after %s", err, time.Since(s.applicant.Since))
	}
	if got := strings.Join(s.outages, "; "); got != "the driver is down" || l.HasQueue() {
		t.Fatalf("it told of %q, and is queued: %t", got, l.HasQueue())
	}
}

// The first release takes a fraction for one of the total, and would never leave
// room for a whole card.
func TestTheFirstReleaseReadsAFractionAsTheSameSize(t *testing.T) {
	snapshot := oneCard(0)
	a := Applicant{Request: placement.Request{Among: []string{"GPU-a"}, Need: placement.Size{Fraction: 1}}}
	record := a.waitRecord(snapshot)
	asReleased := placement.Size{Fraction: record.Want.Fraction}.On(snapshot.GPUs[0])
	if asReleased > 24*gib || asReleased < 24*gib-1<<20 || record.Request().Need.Fraction != 1 {
		t.Fatalf("it reads %d bytes, and we read %v", asReleased, record.Request().Need)
	}
}
