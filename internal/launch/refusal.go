package launch

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/holding"
	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/status"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

const (
	// maxNamed is how many of the caller's processes a refusal names.
	maxNamed = 3
	// explainPatience bounds the reading that only explains a refusal.
	explainPatience = 2 * time.Second
)

// explainRefusal adds what the caller can do, and whose memory is in the way.
func (l Launcher) explainRefusal(ctx context.Context, r Request, refusal *machine.Refusal) report.Failure {
	if refusal.Cause.Never && refusal.Cause.OverQuota {
		return report.Failure{Err: refusal, Hint: "--preemptible borrows GPUs beyond your share", Status: report.OwnError}
	}
	if refusal.Cause.Never {
		return report.Failure{Err: refusal, Details: unidentified(refusal.Among), Hint: "'gpurun status' shows the GPUs", Status: report.OwnError}
	}
	f := report.Failure{Err: refusal, Status: report.NoRoom}
	if refusal.TimedOut && r.WaitTimeout > 0 {
		f.Err = fmt.Errorf("gave up after waiting %s: %w", text.Duration(r.WaitTimeout), refusal)
	}
	own := l.inTheWay(ctx, refusal.Among, otherJobsToo)
	var steps []string
	if own.step != "" {
		steps = append(steps, own.step)
	}
	if !r.Wait {
		steps = append(steps, waitStep(r))
	}
	f.Details, f.Hint = own.lines, strings.Join(steps, ", or ")
	return f
}

// waitStep warns that --wait asks for more than the job just did, if it has no size.
func waitStep(r Request) string {
	if r.Size != nil || r.Exclusive {
		return "add --wait"
	}
	return "add --wait, which without --min-free SIZE waits for an idle GPU, as --exclusive does"
}

// unidentified names the cards that never answered. They have no UUID, so
// placement has not heard of them.
func unidentified(among machine.Candidates) (lines []string) {
	for _, g := range among.GPUs {
		if g.Fault != "" && g.UUID == "" {
			lines = append(lines, fmt.Sprintf("GPU %s %s", g.Label(), g.Fault))
		}
	}
	return lines
}

// A scope is which of the caller's processes count as in its way.
type scope bool

const (
	unsupervisedOnly scope = false
	otherJobsToo     scope = true
)

// An ownHolder is a process of the caller's on a GPU that it asked for.
type ownHolder struct {
	holding.Holder
	job string // the ID of the job that it belongs to, if any
}

// An explanation is lines about the caller's own processes, and how to be rid of them.
type explanation struct {
	lines []string
	step  string
}

// inTheWay looks for the caller's own processes on the GPUs that it asked for.
func (l Launcher) inTheWay(ctx context.Context, among machine.Candidates, scope scope) explanation {
	ctx, cancel := context.WithTimeout(ctx, explainPatience)
	defer cancel()
	// Only a full snapshot has the device numbers by which a suspect is found.
	s, err := l.Driver.Snapshot(ctx)
	if err != nil {
		return explanation{}
	}
	claims, _ := l.Ledger.Claims(s)
	leftovers, _ := l.Ledger.Leftovers()
	asked := placement.UUIDs(among.GPUs)
	s.GPUs = slices.DeleteFunc(slices.Clone(s.GPUs), func(g placement.GPU) bool { return !slices.Contains(asked, g.UUID) })

	var own []ownHolder
	for _, h := range holding.Holders(s, leftovers) {
		job := jobOf(h, claims)
		enclosesCaller := job == os.Getenv(machine.JobVariable)
		isOtherJob := scope == otherJobsToo && !enclosesCaller
		inScope := job == "" || isOtherJob
		if inScope && h.User == os.Geteuid() && !h.Resident && len(h.Uses) > 0 {
			own = append(own, ownHolder{h, job})
		}
	}
	return explain(own)
}

func jobOf(h holding.Holder, claims []placement.Claim) string {
	at := slices.IndexFunc(claims, func(c placement.Claim) bool { return slices.Contains(c.PIDs, h.ID.PID) })
	if at < 0 {
		return ""
	}
	return claims[at].ID
}

func explain(own []ownHolder) (e explanation) {
	var unsupervised []string
	for _, h := range own[:min(len(own), maxNamed)] {
		e.lines = append(e.lines, h.describe())
		if h.job == "" {
			unsupervised = append(unsupervised, strconv.Itoa(h.ID.PID))
		}
	}
	if more := len(own) - maxNamed; more > 0 {
		e.lines = append(e.lines, fmt.Sprintf("and by %d more; see 'gpurun status'", more))
	}
	switch {
	case slices.ContainsFunc(own, func(h ownHolder) bool { return status.Reclaimable(h.Holder) }):
		e.step = "run 'gpurun clean'"
	case len(unsupervised) > 0:
		e.step = "end what you do not need with 'gpurun clean " + strings.Join(unsupervised, " ") + "'"
	}
	return e
}

func (h ownHolder) describe() string {
	about := text.Cut(status.CommandLine(h.Command), 40) + ", " + string(h.State)
	if h.job != "" {
		about += ", job " + h.job
	}
	size := "memory"
	if h.Bytes() > 0 {
		size = text.Bytes(h.Bytes())
	}
	return fmt.Sprintf("%s is held by your own process %d (%s)", size, h.ID.PID, about)
}
