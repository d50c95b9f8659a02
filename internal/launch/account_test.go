package launch

import (
	"context"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/internal/usage"
	"github.com/gpurun/gpurun/supervisor"
)

type fakeAccounts struct{ finished []usage.Run }

func (*fakeAccounts) Progress(usage.Run)          {}
func (a *fakeAccounts) Finish(r usage.Run)        { a.finished = append(a.finished, r) }
func (*fakeAccounts) Flush(context.Context) error { return nil }

func TestALeaseIsChargedUntilItsMemoryIsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{job: endsAs(supervisor.Result{Status: exit(3)}), holds: 2 * text.GiB}
		w.reserve = func(context.Context, machine.Request) error {
			time.Sleep(time.Minute)
			return nil
		}
		w.verify = func(context.Context, cleanup.Check) cleanup.Verdict {
			time.Sleep(time.Second)
			return cleanup.Verdict{Outcome: cleanup.Freed}
		}
		r := request()
		r.Exclusive = true
		w.launch(r)
		if len(w.accounts.finished) != 1 {
			t.Fatalf("recorded %+v", w.accounts.finished)
		}
		run := w.accounts.finished[0]
		timed := run.Waited == time.Minute && run.End.Sub(run.Start) == 2*time.Second
		sized := run.Cards[0] == usage.Card{UUID: card.UUID, Label: "0", Reserved: card.Total, Peak: w.holds}
		if !timed || !sized || run.EndedBy != "itself" || run.ExitCode != 3 {
			t.Errorf("recorded %+v", run)
		}
	})
}

func TestAJobThatNeverRanIsNotCharged(t *testing.T) {
	w := &world{startErr: syscall.EAGAIN}
	w.launch(request())
	if len(w.accounts.finished) > 0 {
		t.Errorf("recorded %+v", w.accounts.finished)
	}
}
