//go:build bench

package bench

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

// release is the commit whose launch today's must match.
const release = "cb71a23"

func BenchmarkAgainstRelease(b *testing.B) {
	released := buildRelease(b)
	for _, c := range []struct {
		name    string
		oneCore bool
	}{{"8-idle", false}, {"8-idle-one-core", true}} {
		b.Run(c.name, func(b *testing.B) {
			m := machine(b, cards(8))
			if c.oneCore {
				useOneCore(b)
			}
			// Each has a history and a state of its own, so neither pays for the other's.
			launch := func(name, gpurun string) []string {
				dir := m.Path(name)
				return []string{"env", "HOME=" + dir + "-home", "GPURUN_STATE_DIR=" + dir + "-state", "GPURUN_USAGE_DIR=" + dir + "-usage", gpurun, "true"}
			}
			timings := race(m, 201, launch("release", released), launch("today", filepath.Join(rig.Bin, "gpurun")))
			before, now := timings[0], timings[1]
			b.ReportMetric(before.wall, "release-ms")
			b.ReportMetric(now.wall, "gpurun-ms")
			b.ReportMetric(now.wall/before.wall, "x-release")
			b.ReportMetric(now.cpu/before.cpu, "cpu-x-release")
		})
	}
}

// buildRelease builds it from the repository's history, and returns the binary's path.
func buildRelease(b *testing.B) string {
	dir := b.TempDir()
	archive := filepath.Join(dir, "source.tar")
	if out, err := exec.Command("git", "-C", rig.Root, "archive", "-o", archive, release).CombinedOutput(); err != nil {
		b.Skipf("this checkout lacks %s: %s", release, out)
	}
	build := exec.Command("sh", "-c", "tar -xf source.tar && make build OUT=bin/gpurun")
	build.Dir = dir
	if out, err := build.CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, out)
	}
	return filepath.Join(dir, "bin", "gpurun")
}
