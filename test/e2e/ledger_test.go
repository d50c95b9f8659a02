package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/test/rig"
)

// From a container, the running job's memory counts twice: as used, and as reserved.
func TestAWaiterDoesNotRelyOnAPollerInAContainer(t *testing.T) {
	const full = "\ngpu Card total=24G used=20G"
	m := machine(t, "gpu Card total=24G used=10G"+full)
	m.NeedNamespaces()
	m.Start("gpurun -d 0 -m 10G simjob alloc 10G ready top hold")
	m.PID("top")
	m.Start(rig.Container + "gpurun -w -d 1 -m 10G true").Says("in line")
	m.Await("a poller", func() bool { return len(m.Records("poller")) == 1 })
	waiter := enqueue(m, "-d 0 -m 10G true")
	m.Set("gpu Card total=24G" + full)
	waiter.Wait().Exits(0)
}

func TestABorrowerMakesItsFIFOAndNoteAgain(t *testing.T) {
	m := machine(t, card)
	m.Write("saver", saver)
	m.Start("gpurun --preemptible sh saver runs saver")
	m.Ready("runs", 1)
	hasBoth := func() bool { return len(m.Records("wake", "note")) == 2 }
	m.Await("its FIFO and note", hasBoth)
	for _, name := range m.Records("wake", "note") {
		rig.Must(t, os.Remove(m.Path("state/"+name)))
	}
	m.Await("both to be made again", hasBoth)
	m.Run("gpurun -x true").Exits(0).Says("borrower to save")
}

// Whoever made the state directory may rename the files in it.
func TestANoteProvesNothingAboutAnotherJob(t *testing.T) {
	m := machine(t, card)
	job := m.Start("gpurun simjob alloc 1G ready top await go")
	m.PID("top")
	var note string
	m.Await("its processes to be noted", func() bool {
		for _, name := range m.Records("note") {
			note = m.Read("state/" + name)
		}
		return strings.Contains(note, `"pid"`)
	})
	plant(m, "claim.a", record(1, "a", proc.ID{}, ""), false)
	plant(m, "note.a", note, false)
	m.Run("gpurun true").Exits(0).Omits("behind")
	m.Write("go", "")
	job.Wait().Exits(0)
}

func TestWildTimesInARecordHarmNobody(t *testing.T) {
	m := machine(t, "gpu Card total=24G")
	m.Run("gpurun true").Exits(0)
	claim := record(1, "a", proc.ID{PID: 1}, `,"exclusive":true`)
	plant(m, "claim.a", strings.Replace(claim, "05Z", "05+24:00", 1), true)
	plant(m, "note.a", `{"id":"a","ends_by":"9999-12-31T23:59:59-24:00"}`, false)
	enqueue(m, "true")
	m.Run("gpurun status --json").Exits(0)
}

func TestALaunchThatDoesNotQueueWaitsAnHourAtMost(t *testing.T) {
	m := machine(t, "gpu Card total=24G")
	m.Run("gpurun true").Exits(0)
	plant(m, "claim.a", record(1, "a", proc.ID{PID: 1}, `,"exclusive":true`), true)
	plant(m, "note.a", `{"id":"a","ends_by":"2999-01-01T00:00:00Z"}`, false)
	// It says what is left of the hour.
	m.Start("gpurun true").Says(`up to (1h|59m\S*) for job a`)
}
