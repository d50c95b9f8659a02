//go:build bench

package bench

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

// GPURUN_BENCH_RIVALS names other builds of gpurun to race as well, as absolute
// paths with colons between them. Their figures carry their file's name.
func BenchmarkLaunch(b *testing.B) {
	rivals := filepath.SplitList(os.Getenv("GPURUN_BENCH_RIVALS"))
	busy := costs + strings.Repeat("gpu Card util=50\nprocess pid=1 memory=9G\n", 8)
	for _, c := range []struct {
		name, gpus string
		oneCore    bool
		beside     int
	}{
		{name: "8-idle", gpus: cards(8)},
		{name: "8-idle-one-core", gpus: cards(8), oneCore: true},
		// To the ratio, a driver twice as fast is the same as a host half as fast.
		{name: "8-idle-one-core-quick-driver", gpus: cards(8) + "start-cost 10ms\ncall-cost 50us", oneCore: true},
		{name: "8-busy", gpus: busy},
		{name: "64-idle", gpus: cards(64)},
		{name: "8-idle-beside-2000", gpus: cards(8), beside: 2000},
	} {
		b.Run(c.name, func(b *testing.B) {
			m := machine(b, c.gpus)
			crowd(m, c.beside, "")
			if c.oneCore {
				useOneCore(b)
			}
			names := []string{"floor", "gpurun"}
			commands := [][]string{{"floor", "true"}, {"gpurun", "true"}}
			for _, path := range rivals {
				names = append(names, "rival-"+filepath.Base(path))
				commands = append(commands, []string{path, "true"})
			}
			timings := race(m, 101, commands...)
			for i, t := range timings {
				b.ReportMetric(t.wall, names[i]+"-ms")
				b.ReportMetric(t.cpu, names[i]+"-cpu-ms")
				if i > 0 {
					b.ReportMetric(t.wall/timings[0].wall, names[i]+"-x-floor")
				}
			}
		})
	}
	b.Run("others", func(b *testing.B) {
		m := machine(b, cards(8)).WithPython("pynvml")
		m.Need("tini")
		timings := race(m, 31, []string{"floor", "true"}, []string{"gpurun", "true"}, []string{"tini", "-s", "true"},
			[]string{"python3", rig.Root + "/testdata/jobs/picker.py", "true"})
		for i, name := range []string{"floor", "gpurun", "tini", "python"} {
			b.ReportMetric(timings[i].wall, name+"-ms")
		}
	})
}
