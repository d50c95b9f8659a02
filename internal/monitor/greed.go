package monitor

import (
	"fmt"

	"github.com/gpurun/gpurun/internal/holding"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

// greedySamples in a row end a job. The claims are read after the driver, so one sample
// may count a job that has just left beside its successor.
const greedySamples = 2

// A greed follows whether a job grows into what others have reserved.
type greed struct {
	// harmless is what it held when the others last had their room. They were let in beside
	// that, so if room has gone and the job has not grown, somebody else took it.
	harmless int64
	samples  int
}

// observe takes the job's memory, and how much the others lack.
func (g *greed) observe(own, reserved, shortfall int64) (greedy bool) {
	switch {
	case shortfall <= reservationSlack:
		g.harmless, g.samples = own, 0
	case isOverrun(own, reserved) && own > g.harmless+reservationSlack:
		g.samples++
	default:
		g.harmless, g.samples = min(g.harmless, own), 0
	}
	return g.samples >= greedySamples
}

// isOverrun allows for 2%.
func isOverrun(own, reserved int64) bool { return reserved > 0 && own > reserved+reserved/50 }

// endsOverrun is false where no other job can have reserved anything, and for the ranks of
// a Slurm step, which divide their GPUs among themselves.
func (m *Monitor) endsOverrun() bool {
	g := m.Grant
	return g.Limits.OverrunRule != "" && len(g.Shares) > 0 && g.Shares[0].Reserved > 0 && !m.Exclusive && !g.WithRanks
}

// enforceReservation reports whether another sample is needed to be sure.
func (m *Monitor) enforceReservation(s placement.Snapshot) (inDoubt bool) {
	if !m.endsOverrun() || m.greedy || m.ending.Load() {
		return false
	}
	for _, t := range m.watcher.gpus {
		g, _ := s.Find(t.launch.UUID)
		own := ownBytes(s, g, m.owns)
		if own == placement.Unknown || g.Free == placement.Unknown {
			continue
		}
		var shortfall int64
		if isOverrun(own, t.reserved) {
			shortfall = m.shortfall(s, g, t.launch)
		}
		if t.greed.observe(own, t.reserved, shortfall) {
			m.endGreedy(g, own, t.reserved)
			return false
		}
		inDoubt = inDoubt || t.greed.samples > 0
	}
	return inDoubt
}

// shortfall leaves out memory that has lost its owner. It may be a neighbour's that is
// ending, whose reservation would then count twice.
func (m *Monitor) shortfall(s placement.Snapshot, g, launch placement.GPU) int64 {
	claims, _ := m.Machine.Claims(s)
	returning := max(0, holding.Ownerless(s, g)-unlisted(launch))
	return s.Shortfall(g, claims, m.Grant.ID) - returning
}

func (m *Monitor) endGreedy(g placement.GPU, own, reserved int64) {
	m.greedy = true
	m.Job.Terminate()
	line := fmt.Sprintf("ending the job: it holds %s on GPU %s but reserved %s, and has grown into what another job reserved (%s)",
		text.Bytes(own), g.Label(), text.Bytes(reserved), m.Grant.Limits.OverrunRule)
	m.Log.Warn("overrun-end", line, ui.Field("uuid", g.UUID), ui.Field("used_bytes", own), ui.Field("reserved_bytes", reserved))
}
