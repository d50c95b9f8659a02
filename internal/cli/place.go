package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/gpurun/gpurun/internal/driver"
	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/slurm"
	"github.com/gpurun/gpurun/internal/sys/spawn"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/supervisor"
)

const (
	// staleAfter is how long a snapshot may be acted on.
	staleAfter = 2 * time.Second
	// maxDoubts is for a machine that is merely this slow, or never holds still.
	maxDoubts = 8
)

var errOldReading = errors.New("the reading is too old")

// An attempt is one look at the machine and the ledger.
type attempt struct {
	ledger.Answer
	applicant ledger.Applicant
	snapshot  placement.Snapshot
	target    target
}

// place finds the GPUs, queueing if asked to, and claims them for a job.
func (r *run) place(ctx context.Context) error {
	a, err := r.tryOrWait(ctx)
	if cause := context.Cause(ctx); cause != nil {
		return cause
	}
	broken, _ := errors.AsType[*driver.Error](err)
	absent := broken != nil && broken.Absent
	switch refusal, refused := errors.AsType[*placement.Refusal](err); {
	case r.allowCPU && (absent || errors.Is(err, errNoGPU)):
		r.driver.Stop()
		return nil
	case absent:
		return failure{error: err, hint: broken.Hint + "; --allow-cpu runs without a GPU", status: exitError}
	case refused:
		return r.explainRefusal(a, refusal, err)
	case err != nil:
		return err
	}
	r.target, r.before, r.choice = a.target, a.snapshot, a.Choice
	r.sayConcerns(a)
	return nil
}

func (r *run) tryOrWait(ctx context.Context) (attempt, error) {
	// Most launches need the names and health of only the winner.
	_, listed := os.LookupEnv(visibleVariable)
	needsIdle := r.exclusive || r.learn || r.wait && !r.sized
	if r.count == 1 && !needsIdle && r.model == "" && !log.Verbose && (!listed || os.Getenv(orderVariable) == busOrder) {
		a, err := r.try(ctx, driver.Brief)
		if _, refused := errors.AsType[*placement.Refusal](err); err != nil && !refused || err == nil && r.confirm(ctx, &a) {
			return a, err
		}
	}
	a, err := r.try(ctx, driver.Normal)
	if r.wait && mayFitLater(err) {
		return r.queue(ctx, a, err)
	}
	return a, err
}

func mayFitLater(err error) bool {
	refusal, ok := errors.AsType[*placement.Refusal](err)
	return ok && !refusal.Never
}

// confirm asks about the winner of a brief look, and withdraws if that matters.
func (r *run) confirm(ctx context.Context, a *attempt) bool {
	uuid := a.Choice.GPUs[0].UUID
	reading, err := r.driver.Read(ctx, driver.Query{Depth: driver.Health, Only: []int{a.Choice.GPUs[0].Index}})
	if g, found := reading.Find(uuid); err == nil && found && g.Fault == "" && !g.OneProcess {
		a.Choice.GPUs[0].Name = g.Name
		return true
	}
	r.withdraw()
	return false
}

func (r *run) withdraw() {
	if r.claim != nil {
		r.claim.Release()
		r.claim = nil
	}
}

// try takes a snapshot and applies for GPUs.
func (r *run) try(ctx context.Context, depth driver.Depth) (a attempt, err error) {
	if len(r.command) > 0 && r.job == nil {
		_ = r.driver.Start()
		if r.job, err = supervisor.New(); err != nil {
			return a, err
		}
		warmUp()
	}
	if _, _, err := inherited(); err != nil {
		return a, err
	}
	for doubts := 0; ; r.withdraw() {
		reading, readErr := r.read(ctx, driver.Query{Depth: depth})
		if readErr != nil {
			return a, readErr
		}
		if a.target, err = r.findTarget(reading.GPUs); err != nil {
			return a, err
		}
		r.learnSize(a.target)
		a.snapshot, a.applicant = reading.Snapshot, r.applicant(ctx, a.target)
		a.Answer, err = r.ledger.Try(a.snapshot, a.applicant)
		if r.claim = a.Claim; errors.Is(err, ledger.ErrStale) {
			continue
		}
		doubts++
		doubt := r.doubt(ctx, a, reading, depth)
		if doubt == nil || errors.Is(doubt, errOldReading) && doubts == maxDoubts {
			break
		}
		if _, full := errors.AsType[*placement.Refusal](doubt); !full && !errors.Is(doubt, errOldReading) || doubts == maxDoubts {
			r.withdraw()
			return a, doubt
		}
	}
	if a.Unusable != nil && a.applicant.Request.Exclusive && len(r.command) > 0 {
		return a, failure{
			error: a.Unusable, status: exitError,
			hint: "an idle GPU cannot be kept for the job without it; set GPURUN_STATE_DIR, or give --min-free and not --exclusive",
		}
	}
	return a, err
}

// doubt says why the reading behind an attempt may not be acted on. After a
// suspension the card may have filled, and a promise of room is always checked.
func (r *run) doubt(ctx context.Context, a attempt, reading driver.Reading, depth driver.Depth) error {
	age := reading.Age()
	if request := a.applicant.Request; a.Claim != nil && (request.Reserve || request.Exclusive) {
		query := driver.Query{Depth: depth}
		for _, g := range a.Choice.GPUs {
			query.Only = append(query.Only, g.Index)
		}
		again, err := r.read(ctx, query)
		if err != nil {
			return err
		}
		if err := a.applicant.Recheck(a.Answer, again.Snapshot); err != nil {
			return err
		}
		// The time that a slow driver takes is no reason to ask it again.
		age = max(age, again.Age())
	}
	if age > staleAfter {
		return errOldReading
	}
	return nil
}

// warmUp does, while the driver starts, what would otherwise delay the job.
var warmUp = sync.OnceFunc(func() {
	// Each goroutine in a system call takes a thread. Under stress five are needed.
	spawn.ReserveThreads(8)
	driver.Rehearse()
	ledger.Rehearse()
	rehearseReports()
})

func (r *run) read(ctx context.Context, q driver.Query) (driver.Reading, error) {
	slow := time.AfterFunc(5*time.Second, func() { log.Info("driver", "waiting for the NVIDIA driver") })
	defer slow.Stop()
	return r.driver.Read(ctx, q)
}

func (r *run) applicant(ctx context.Context, t target) ledger.Applicant {
	a := ledger.Applicant{
		ID: r.id, Since: r.arrived, Request: r.request(t), Slurm: slurm.Step(), Waits: r.wait,
		Ending: r.grace + 2*r.verifyTimeout,
		Links: func(uuids []string) []placement.Link {
			// Without them the choice is still good, only not the best connected.
			reading, _ := r.read(ctx, driver.Query{Depth: driver.Health, Only: []int{}, Links: uuids})
			return reading.Links
		},
	}
	if r.job != nil {
		a.Keeper = r.job.Keeper()
	}
	return a
}

// sayConcerns tells what was wrong with the machine, though the launch goes ahead.
func (r *run) sayConcerns(a attempt) {
	sayRatings(a.Choice)
	if a.Unusable != nil {
		log.Warn("state", fmt.Sprintf("%v; going ahead without a reservation", a.Unusable))
	}
	if n := a.State.Skipped; n > 0 {
		log.Warn("state", fmt.Sprintf("%s has live records that this release cannot read (%d); their jobs are not counted", r.ledger.Path, n))
	}
	for _, g := range a.target.faulty() {
		if g.Fault != placement.Forbidden && g.Fault != placement.NoCompute {
			log.Warn("gpu", fmt.Sprintf("skipping GPU %s, which %s", g.Label(), g.Fault))
		}
	}
	if a.target.ambiguous {
		log.Warn("order", fmt.Sprintf("taking %s in nvidia-smi's order, which may not be CUDA's here; set %s=%s to confirm it", a.target.narrowed, orderVariable, busOrder))
	}
	if r.ids == "index" && !a.snapshot.IndicesSafe() {
		log.Warn("ids", "on this machine an index may name another GPU, or none; leave out --ids index")
	}
	if line, ok := abandonedLine(a.State); ok {
		log.Warn("leftovers", line)
		log.Hint("run 'gpurun clean'")
	}
	if r.maxMemory != (placement.Size{}) && (a.snapshot.ForeignPIDs || slices.ContainsFunc(a.Choice.GPUs, func(g placement.GPU) bool { return !g.Listed })) {
		warnNoLimit()
	}
}

func sayRatings(c placement.Choice) {
	for _, rating := range c.Ratings {
		log.Debug("rating", fmt.Sprintf("GPU %s (%s) %s", rating.GPU.Label(), rating.GPU.Model(), rating.Reason))
	}
}
