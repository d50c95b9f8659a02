//go:build bench

package bench

import "testing"

// A detached job's output may take at most twice as long as through cat.
func BenchmarkRelay(b *testing.B) {
	const gibibyte = "dd if=/dev/zero bs=64K count=16K status=none"
	m := machine(b, cards(1))
	timings := race(m, 5,
		[]string{"sh", "-c", gibibyte + " | cat >log && rm log"},
		[]string{"sh", "-c", "gpurun await $(gpurun --detach --output log " + gibibyte + ") && test $(wc -c <log) -gt $((1<<30)) && rm log"},
	)
	b.ReportMetric(timings[0].wall, "cat-ms")
	b.ReportMetric(timings[1].wall, "gpurun-ms")
	b.ReportMetric(timings[1].wall/timings[0].wall, "x-cat")
}
