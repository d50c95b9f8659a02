package monitor

import (
	"fmt"

	"github.com/gpurun/gpurun/internal/holding"
	"github.com/gpurun/gpurun/internal/sys/users"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

// remember keeps the latest sample for ExplainFailure. Those of a job that has died and
// let go would push out the ones that say why.
func (t *track) remember(jobLives bool) {
	if jobLives || t.latest.own != 0 {
		t.recent = [2]share{t.recent[1], t.latest}
	}
}

// ExplainFailure notes that a job which failed was on a nearly full card, if it
// was. It is for after Stop, with the snapshot that the verdict was given on.
func (m *Monitor) ExplainFailure(after placement.Snapshot) []Note {
	for _, t := range m.watcher.gpus {
		fullest := t.fullest(after)
		if fullest.gpu.Free > fullest.gpu.Total/10 {
			continue
		}
		return []Note{{Crowded, crowded(fullest, m.othersOn(fullest.gpu))}}
	}
	return nil
}

// fullest picks from the last samples. A job often dies before one shows the card
// at its fullest, so the snapshot after its end counts too.
func (t *track) fullest(after placement.Snapshot) share {
	earlier, fullest := t.recent[0], t.recent[1]
	if earlier.gpu.Free < fullest.gpu.Free {
		fullest = earlier
	}
	g, found := after.Find(t.launch.UUID)
	if found && g.Free != placement.Unknown && g.Free < fullest.gpu.Free {
		fullest = share{g, placement.Unknown}
	}
	return fullest
}

func crowded(s share, others string) string {
	g := s.gpu
	note := fmt.Sprintf("the job failed with only %s free on GPU %s: ", text.Bytes(g.Free), g.Label())
	switch {
	case s.own == placement.Unknown:
		note += "its own share was not seen, and " + text.Bytes(g.Used) + " was in use"
	case g.Used-s.own <= g.Overhead:
		return note + text.Bytes(s.own) + " was its own; try a smaller batch or a larger card"
	default:
		note += fmt.Sprintf("%s was its own, and %s was not", text.Bytes(s.own), text.Bytes(g.Used-s.own))
	}
	if others != "" {
		note += " (" + others + ")"
	}
	return note + "; ask for room with --min-free and --wait, or use --exclusive"
}

// othersOn names the largest holders of a card, other than the job.
func (m *Monitor) othersOn(g placement.GPU) string {
	var names []string
	for _, h := range holding.Listed(placement.Snapshot{GPUs: []placement.GPU{g}, ForeignPIDs: m.Grant.Before.ForeignPIDs}) {
		if !m.listed[h.ID.PID].own && h.Bytes() > 0 {
			names = append(names, fmt.Sprintf("%s holds %s", whose(h.User, h.ID.PID), text.Bytes(h.Bytes())))
		}
	}
	return text.List(names, 3)
}

// whose returns "ann's process 812", or "process 812" if the user is Unknown.
func whose(user, pid int) string {
	if user == placement.Unknown {
		return fmt.Sprint("process ", pid)
	}
	return fmt.Sprint(users.Name(user), "'s process ", pid)
}
