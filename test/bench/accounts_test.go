//go:build bench

package bench

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpurun/gpurun/test/rig"
)

const (
	yearsRuns = 500_000
	yearDays  = 365
)

// writeYear makes up a year of 20 users on 8 GPUs. A tenth of the runs have 4 GPUs,
// and a third are borrowers. Most are too short to overlap, which is the dearest case.
func writeYear(m *rig.Machine) {
	const users, months = 20, 12
	const month = yearDays * 24 * time.Hour / months
	random := rand.New(rand.NewPCG(1, 1))
	first := time.Now().Add(-months * month)
	rig.Must(m.T, os.Mkdir(m.Path("usage"), 0o755))
	for file := range users * months {
		f, err := os.OpenFile(m.Path(fmt.Sprintf("usage/usage.%d.log", file)), os.O_WRONLY|os.O_CREATE, 0o644)
		rig.Must(m.T, err)
		if os.Geteuid() == 0 {
			rig.Must(m.T, f.Chown(2_000_000_000+file%users, 0))
		}
		w := bufio.NewWriter(f)
		for run := file; run < yearsRuns; run += users * months {
			start := first.Add(time.Duration(file/users)*month + time.Duration(random.Int64N(int64(month))))
			writeRun(w, random, run, start)
		}
		rig.Must(m.T, w.Flush())
		rig.Must(m.T, f.Close())
	}
}

func writeRun(w *bufio.Writer, random *rand.Rand, run int, start time.Time) {
	count, flags := 1, "-"
	if random.IntN(10) == 0 {
		count = 4
	}
	if random.IntN(3) == 0 {
		flags = "b"
	}
	var cards []string
	for _, gpu := range random.Perm(8)[:count] {
		cards = append(cards, fmt.Sprintf("GPU-%08d-0000-0000-0000-000000000000,%[1]d,%d,%d,%d", gpu, 8<<30, random.Int64N(8<<30), random.IntN(101)))
	}
	end := start.Add(time.Duration(random.ExpFloat64() * float64(2*time.Minute)))
	fmt.Fprintf(w, "@1 %08x gpu-server-1 %d %d %d itself 0 0 %s %s\n", run, start.UnixMilli(), end.UnixMilli(), random.IntN(600_000), flags, strings.Join(cards, ";"))
}

func BenchmarkAccounts(b *testing.B) {
	const rounds, longest, largestMiB = 3, 3 * time.Second, 100
	m := machine(b, cards(8))
	writeYear(m)
	since := fmt.Sprintf(" --since %dd", yearDays+1)
	jobs := 0
	for _, line := range strings.Fields(m.Run("gpurun history --by user --csv" + since).Exits(0).Stdout)[1:] {
		n, _ := strconv.Atoi(strings.Split(line, ",")[2])
		jobs += n
	}
	if jobs != yearsRuns {
		b.Fatalf("%d jobs were totalled", jobs)
	}

	for _, view := range []string{"by=user", "by=gpu", "by=day", "timeline"} {
		b.Run(view, func(b *testing.B) {
			var times []time.Duration
			var peakMiB float64
			for range rounds {
				cmd := m.Command("gpurun history --" + view + since)
				began := time.Now()
				rig.Must(b, cmd.Run())
				times = append(times, time.Since(began))
				peakMiB = max(peakMiB, float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(times), "ms")
			b.ReportMetric(peakMiB, "peak-MiB")
			if median(times) > float64(longest.Milliseconds()) || peakMiB > largestMiB {
				b.Errorf("%.0f ms and %.0f MiB are over the aim of %v and %d MiB", median(times), peakMiB, longest, largestMiB)
			}
		})
	}
}
