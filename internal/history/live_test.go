package history

import (
	"testing"
	"time"

	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/procfs"
)

func TestALossIsDatedByTheReboot(t *testing.T) {
	s, host := newStore(t), ThisHost()
	booted := time.Now().Add(-procfs.Uptime())
	before := booted.Add(-time.Hour)
	train := Run{ID: "lost", Name: new("train"), Queued: &before, Started: before, Log: new("log"), Host: host.Name, Machine: host.Machine}
	must(t, s.saveRecord(liveRecord{Version: version, Run: train, Scope: proc.Scope{Boot: "earlier"}}))
	c, err := s.Load()
	must(t, err)
	lost := c.Jobs[0]
	if gone := lost.Ended.Add(-lost.Unnoticed); !lost.Failed() || gone.Sub(booted).Abs() > time.Second {
		t.Fatalf("%+v", lost)
	}

	// Noticed next morning, once its second try was queued, it is replaced. Alone, it is to run again.
	lost.Ended, lost.Unnoticed = lost.Ended.Add(8*time.Hour), lost.Unnoticed+8*time.Hour
	again := *lost
	again.ID, again.State, again.Unnoticed = "again", job.Succeeded, 0
	again.Queued, again.Ended = lost.Ended.Add(-time.Second), lost.Ended.Add(time.Hour)
	both := job.List{lost, &again}
	if meant := both.Latest(); len(meant) != 1 || len(both.Failures(booted).Jobs) > 0 || len(c.Jobs.Failures(again.Queued).Jobs) != 1 {
		t.Errorf("the name means %v", meant.IDs())
	}
}
