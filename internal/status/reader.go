package status

import (
	"context"
	"fmt"
	"time"

	"github.com/gpurun/gpurun/internal/driver"
	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/policy"
	"github.com/gpurun/gpurun/internal/ui"
)

// A Reader reads this machine's status, as often as it is asked.
type Reader struct {
	driver driver.Client
	ledger ledger.Ledger
	rules  *policy.Watcher
	log    *ui.Log
	warned bool
}

// NewReader returns a reader, which must be closed.
func NewReader(ctx context.Context, driverTimeout time.Duration, log *ui.Log) *Reader {
	return &Reader{
		driver: driver.Client{Timeout: driverTimeout}, ledger: ledger.Ledger{Path: ledger.DefaultPath()},
		rules: policy.Watch(ctx), log: log,
	}
}

// Read fails only if the driver does. It warns once of an unreadable ledger.
func (r *Reader) Read(ctx context.Context) (Status, error) {
	r.rules.Refresh(ctx)
	reading, err := r.driver.Read(ctx, driver.Query{Depth: driver.Full})
	if err != nil {
		return Status{}, err
	}
	state, err := r.ledger.Read()
	if err != nil && !r.warned {
		r.warned = true
		r.log.Warn("state", fmt.Sprintf("%v; jobs and reservations are not shown", err))
	}
	s := gather(reading.Snapshot, state, r.rules.Policy)
	s.StateUnreadable = err != nil
	return s, nil
}

// Close ends the probe.
func (r *Reader) Close() { r.driver.Close() }
