package e2e

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gpurun/gpurun/test/rig"
)

func TestACallersTimeZoneMovesNoRule(t *testing.T) {
	data, _ := os.ReadFile("/etc/localtime")
	server, err := time.LoadLocationFromTZData("server", data)
	if err != nil {
		server = time.UTC
	}
	closedUntil := func(fromNow time.Duration) string {
		return "[[gpus]]\ndevices = 0\nusers = []\nuntil = " + time.Now().Add(fromNow).In(server).Format("2006-01-02T15:04:05")
	}
	m := ruled(t, oneCard, closedUntil(2*time.Hour))
	m.With("TZ=Pacific/Kiritimati").Run("gpurun true").Exits(75).Says("set aside")
	m.Write("rules", closedUntil(-2*time.Hour))
	m.With("TZ=Etc/GMT+12").Run("gpurun true").Exits(0)
}

func TestRulesThatOthersCannotReadAreNamedWithTheirChmod(t *testing.T) {
	const cause = `mode 0600 .*sudo chmod a\+r /\S+/rules`
	m := ruled(t, oneCard, "max_gpus = 1")
	m.Run("gpurun status --prometheus").Prints("^gpurun_policy_broken 0")
	rig.Must(t, os.Chmod(m.Path("rules"), 0o600))
	m.Run("gpurun doctor").Prints("^warn +policy .*" + cause)
	m.Run("gpurun status --prometheus").Prints("^gpurun_policy_broken 1")
	m.AsNewUser().Run("gpurun true").Exits(0).Says("permission denied.*" + cause)
}

func TestASlowDirectoryDropsNoRuleInSilenceOrForGood(t *testing.T) {
	me, err := user.Current()
	if err != nil {
		t.Skipf("this user has no name: %v", err)
	}
	m := ruled(t, oneCard, fmt.Sprintf("[[gpus]]\ndevices = 0\nusers = [%q]\nuntil = 2999-01-01", me.Username))
	slow := m.With("LD_PRELOAD=" + filepath.Join(rig.Bin, "slownames.so"))
	m.Write("slow-once", "")
	slow.Run("gpurun true").Exits(0)

	m.Write("slow", "")
	waiter := enqueue(slow, "true").Says("cannot look up your name or groups")
	rig.Must(t, os.Remove(m.Path("slow")))
	waiter.Wait().Exits(0)
}

func TestUseOutsideGpurunIsAMetric(t *testing.T) {
	m := machine(t, oneCard+" count=2")
	ana := m.AsNewUser()
	ana.Start("gpurun -d 0 simjob alloc 1G ready inside hold")
	ana.Start("simjob alloc-on 1 1G ready outside hold")
	m.PID("inside")
	m.PID("outside")
	m.Run("gpurun status --prometheus").Prints(fmt.Sprintf(`^gpurun_user_outside_gpus{user="%d"} 1$`, ana.UID))

	tested, err := os.ReadFile(dashboard("alerts_test.yml"))
	rig.Must(t, err)
	equal(t, "promtool tests the page's query", strings.Contains(string(tested), rig.RecipeIn(t, "dashboard.md", "sum_over_time")), true)
}
