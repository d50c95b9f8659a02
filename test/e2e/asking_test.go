package e2e

import (
	"os"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

// saver is a borrower's command. It adds a line to the file $1 at each start, and
// takes until the file $2 exists to save.
const saver = `exec simjob count TERM asked-$1 alloc 1G ready $1 await-count await $2`

func TestABorrowerThatHasMovedIsNotAskedAgain(t *testing.T) {
	m := machine(t, card+" count=3")
	users := twoUsers(m)
	m.Write("saver", saver)
	blocker := users[1].Start("gpurun -x -d 2 simjob await go").Says("using")
	users[0].Start("gpurun --preemptible -d 1 sh saver slow saved")
	m.Ready("slow", 1)
	users[0].Start("gpurun --preemptible sh saver quick saver")
	m.Ready("quick", 1)
	m.Write("go", "")
	blocker.Wait().Exits(0)

	// The quick one starts again on card 2 while the launch still waits for the slow one.
	launch := users[1].Start("gpurun -x -n 2 -d 0,1 true").Says("2 borrowers to save")
	m.Ready("quick", 2)
	m.Write("saved", "")
	launch.Wait().Exits(0)
	equal(t, "times asked", lines(m, "asked-quick"), 1)
}

func TestABorrowerSitsOutAFaultBetweenItsRuns(t *testing.T) {
	m := machine(t, card)
	m.Write("saver", saver)
	borrower := m.Start("gpurun --preemptible --verify-timeout 0.2 sh saver runs saved")
	m.Ready("runs", 1)
	waiter := m.Start("gpurun -w true").Says("borrower to save")
	m.Set("init unknown\n" + card)
	m.Write("saved", "")
	borrower.Says("keeping the place in the queue")
	m.Set(card)
	waiter.Wait().Exits(0)
	m.Ready("runs", 2)
}

func TestAskingAndFollowingOutliveTheStateDirectory(t *testing.T) {
	m := unattended(t, card)
	m.Write("saver", saver)
	m.Start("gpurun --preemptible --name first sh saver runs saver")
	m.Ready("runs", 1)
	awaitLive(m, 1)
	m.Start("gpurun --after first touch ran").Says("waits for")
	rig.Must(t, os.Rename(m.Path("state"), m.Path("deleted")))
	m.Await("both to be listed again", func() bool { return len(m.Records("claim", "wait")) == 2 && len(m.Records("wake")) == 2 })
	m.Run("gpurun -x true").Exits(0).Says("borrower to save")
	m.Ready("runs", 2)
	equal(t, "the follower ran", m.Exists("ran"), false)
}
