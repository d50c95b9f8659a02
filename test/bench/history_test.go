//go:build bench

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpurun/gpurun/test/rig"
)

// copyRun fills a history with copies of its one run, one every 20 s up to now. They are
// named, so that none may be pruned, and one in fifty has failed.
func copyRun(m *rig.Machine, dir string, count int, name func(i int) string) {
	files, _ := filepath.Glob(filepath.Join(dir, "*.json"))
	content, err := os.ReadFile(files[0])
	rig.Must(m.T, err)
	first := rig.Decode[struct{ ID, Queued, Ended string }](m.T, string(content))
	_, key, _ := strings.Cut(files[0], first.ID)
	for i := range count {
		id, at := fmt.Sprintf("%08x", i), time.Now().UTC().Add(time.Duration(i-count)*20*time.Second)
		changes := []string{first.ID, id, `"first"`, `"` + name(i) + `"`, first.Queued, at.Format(time.RFC3339Nano), first.Ended, at.Add(time.Second).Format(time.RFC3339Nano)}
		if i%50 == 0 {
			changes = append(changes, `"exit_code":0`, `"exit_code":1`)
		}
		run := strings.NewReplacer(changes...).Replace(string(content))
		rig.Must(m.T, os.WriteFile(filepath.Join(dir, at.Format("20060102T150405.000000")+"-"+id+key), []byte(run), 0o600))
	}
}

func BenchmarkHistory(b *testing.B) {
	const runs = 100_000
	for _, c := range []struct {
		name   string
		nameOf func(int) string
	}{
		{"many-names", func(i int) string { return fmt.Sprint("lr-", i) }},
		{"one-name", func(int) string { return "lr-1" }},
	} {
		b.Run(c.name, func(b *testing.B) {
			m := machine(b, cards(8))
			m.Run("gpurun --name first true").Exits(0)
			copyRun(m, m.Path("home/.local/state/gpurun/history"), runs, c.nameOf)
			// The files came from outside, so the first reader indexes them all.
			began := time.Now()
			m.Run("gpurun history").Exits(0)
			b.ReportMetric(time.Since(began).Seconds(), "indexing-s")

			launches := race(m, 31, []string{"env", "GPURUN_QUIET=1", "gpurun", "true"}, []string{"env", "XDG_STATE_HOME=" + m.Path("empty"), "gpurun", "true"})
			b.ReportMetric(launches[0].wall/launches[1].wall, "launch-x-empty")
			for _, line := range []string{"await lr-1", "history"} {
				words := strings.Fields(line)
				b.ReportMetric(race(m, 5, append([]string{"gpurun"}, words...))[0].wall, words[0]+"-ms")
				cmd := m.Command("gpurun " + line)
				rig.Must(b, cmd.Run())
				b.ReportMetric(float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024, words[0]+"-MiB")
			}
		})
	}
}
