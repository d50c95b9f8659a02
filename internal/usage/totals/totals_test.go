package totals

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"pgregory.net/rapid"

	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/internal/usage"
	"github.com/gpurun/gpurun/placement"
)

// These users have no names on any machine.
const ana, ben, unknown = 2_100_000_001, 2_100_000_002, placement.Unknown

var (
	midnight = time.Date(2026, 11, 2, 0, 0, 0, 0, time.UTC)
	twoDays  = usage.Period{From: midnight, To: midnight.Add(48 * time.Hour)}
)

func card(label string, reservedGiB, peakGiB int64) usage.Card {
	return usage.Card{UUID: "GPU-" + label, Label: label, Reserved: reservedGiB * text.GiB, Peak: max(unknown, peakGiB*text.GiB), Utilization: unknown}
}

// run lasts from one hour after midnight to another.
func run(user, from, to int, cards ...usage.Card) usage.Run {
	hour := func(n int) time.Time { return midnight.Add(time.Duration(n) * time.Hour) }
	return usage.Run{User: user, ID: fmt.Sprint(from), Host: "lab1", Start: hour(from), End: hour(to), Waited: time.Minute, Cards: cards}
}

func total(by By, period usage.Period, runs ...usage.Run) Table {
	a := NewAdder(by, period)
	for _, r := range runs {
		a.Add(r)
	}
	return a.Table(usage.Dir{}, Machine{})
}

// expect compares the CSV's rows, whose columns after the key are jobs, GPU, GiB,
// waited, reserved, unused, utilisation, unmeasured, borrowed and restarts.
func expect(t *testing.T, table Table, want ...string) {
	t.Helper()
	var out strings.Builder
	if err := table.WriteCSV(&out); err != nil {
		t.Fatal(err)
	}
	if got := strings.Split(strings.TrimSpace(out.String()), "\n")[1:]; !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestJobsThatShareACard(t *testing.T) {
	runs := []usage.Run{run(ana, 0, 2, card("0", 4, 1)), run(ana, 1, 3, card("0", 4, 6)), run(ben, 2, 4, card("0", 0, 1), card("1", 0, 1))}
	runs[0].Cards[0].Utilization = 80
	expect(t, total(ByUser, twoDays, runs...),
		"2100000002,2100000002,1,14400,14400,60,0,0,,0,0,0",
		"2100000001,2100000001,2,10800,72000,120,57600,21600,80,0,0,0")
	expect(t, total(ByGPU, twoDays, runs...),
		"0,GPU-0,lab1,3,14400,79200,180,57600,21600,80,0,0,0",
		"1,GPU-1,lab1,1,7200,7200,60,0,0,,0,0,0")
}

func TestUnknownIsNotZero(t *testing.T) {
	expect(t, total(ByDay, twoDays, run(ana, 0, 1, card("0", 0, unknown)), run(ana, 24, 25, card("0", 2, unknown))),
		"2026-11-02,1,3600,,60,0,0,,1,0,0",
		"2026-11-03,1,3600,7200,60,7200,,,1,0,0")
}

func TestOnlyThePartWithinCounts(t *testing.T) {
	expect(t, total(ByDay, twoDays, run(ana, -5, 1, card("0", 1, 1)), run(ana, 23, 99, card("0", 1, 1)), run(ana, 22, 24, card("1", 1, 1))),
		"2026-11-02,3,14400,14400,120,14400,0,,0,0,0",
		"2026-11-03,1,86400,86400,0,86400,0,,0,0,0")
}

func TestNestedJobsCountOnce(t *testing.T) {
	inner := run(ana, 1, 2, card("0", 2, 2))
	inner.Nested = true
	expect(t, total(ByUser, twoDays, inner, run(ana, 0, 3, card("0", 4, 2))), "2100000001,2100000001,1,10800,43200,60,43200,21600,,0,0,0")
}

func TestABorrowerIsOneJob(t *testing.T) {
	runs := []usage.Run{run(ana, 0, 1, card("0", 1, 1)), run(ana, 2, 3, card("1", 1, 1)), run(ana, 4, 5, card("0", 1, 1))}
	for i := range runs {
		runs[i].ID, runs[i].Borrowed, runs[i].Restarts = "a", true, i
	}
	expect(t, total(ByUser, twoDays, runs...), "2100000001,2100000001,1,10800,10800,180,10800,0,,0,10800,2")
	expect(t, total(ByGPU, twoDays, runs...),
		"0,GPU-0,lab1,1,7200,7200,120,7200,0,,0,7200,1",
		"1,GPU-1,lab1,1,3600,3600,60,3600,0,,0,3600,1")
}

func TestDaysWhenTheClocksChange(t *testing.T) {
	for _, c := range []struct{ place, from, want string }{
		{"Europe/Berlin", "2026-10-24", "2026-10-24 12, 2026-10-25 25, 2026-10-26 11"},
		{"America/New_York", "2026-03-07", "2026-03-07 12, 2026-03-08 23, 2026-03-09 13"},
		// These skip midnight itself.
		{"America/Santiago", "2025-09-06", "2025-09-06 12, 2025-09-07 23, 2025-09-08 13"},
		{"Asia/Beirut", "2025-03-29", "2025-03-29 12, 2025-03-30 23, 2025-03-31 13"},
	} {
		place, err := time.LoadLocation(c.place)
		if err != nil {
			t.Fatal(err)
		}
		noon, _ := time.ParseInLocation(time.DateTime, c.from+" 12:00:00", place)
		period := usage.Period{From: noon, To: noon.Add(48 * time.Hour)}
		var days []string
		for _, row := range total(ByDay, period, usage.Run{Start: period.From, End: period.To, Cards: []usage.Card{card("0", 0, 0)}}).Rows {
			days = append(days, fmt.Sprint(row.Day, " ", row.GPUSeconds/3600))
		}
		if got := strings.Join(days, ", "); got != c.want {
			t.Errorf("%s has %s", c.place, got)
		}
	}
}

func TestGPUTimeIsTheHoursWithAJob(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var runs []usage.Run
		held := map[[2]int]bool{}
		for range rapid.IntRange(1, 40).Draw(t, "runs") {
			gpu, from := rapid.IntRange(0, 2).Draw(t, "gpu"), rapid.IntRange(0, 47).Draw(t, "from")
			to := from + rapid.IntRange(0, 9).Draw(t, "hours")
			runs = append(runs, run(ana, from, to, card(fmt.Sprint(gpu), 0, 0)))
			for hour := from; hour < min(to, 48); hour++ {
				held[[2]int{gpu, hour}] = true
			}
		}
		for _, by := range []By{ByUser, ByGPU, ByDay} {
			seconds := 0.0
			for _, row := range total(by, twoDays, runs...).Rows {
				seconds += row.GPUSeconds
			}
			if seconds != float64(3600*len(held)) {
				t.Fatalf("by %s: %v s, want %d hours", by, seconds, len(held))
			}
		}
	})
}

func TestGPUsOfSeveralHostsAndTimes(t *testing.T) {
	inContainer, elsewhere, replaced := run(ana, 0, 1, card("0", 0, 0)), run(ana, 0, 1, card("0", 0, 0)), run(ana, 0, 1, card("3", 0, 0))
	inContainer.Host = "4f1c9a0b77de"
	elsewhere.Host, elsewhere.Cards[0].UUID = "lab2.example.org", "GPU-far"
	a := NewAdder(ByGPU, twoDays)
	for _, r := range []usage.Run{inContainer, elsewhere, replaced, run(ana, 0, 1, card("10", 0, 0))} {
		a.Add(r)
	}
	table := a.Table(usage.Dir{}, Machine{Host: "lab1", GPUs: []placement.GPU{{Index: 3, UUID: "GPU-0"}}})
	if got := strings.Join(table.headings(), ", "); got != "lab1 3 GPU-0, lab1 3 GPU-3, lab1 10, lab2 0" {
		t.Error(got)
	}
}

func TestPictures(t *testing.T) {
	runs := []usage.Run{run(ana, 0, 24, card("0", 20, 5)), run(ben, 12, 25, card("0", 0, 1)), run(ben, 36, 48, card("1", 0, 1))}
	runs[2].Borrowed = true
	timeline := NewTimeline(twoDays)
	for _, r := range runs {
		timeline.Add(r)
	}
	got := total(ByUser, twoDays, runs...).Draw(ui.Screen{Width: 80}) + timeline.Draw(ui.Screen{Width: 20}, Machine{})
	want := `USER        JOBS  GPU-h                    GiB-h  UNUSED  BUSY  WAITED  RESTARTS
2100000002     2   25.0  ########++++++++   25.0       0     -      2m         0
2100000001     1   24.0  ###############     480     360     -      1m         0

From 2026-11-02 00:00 to 2026-11-04 00:00.
UNUSED is GiB-hours reserved and not used. + is borrowed time.
Programs started without gpurun are not counted.
GPU |Nov 02 00:00
0   BBBBAAAAa.......
1   ............AAAA

A 2100000002
B 2100000001
From 2026-11-02 00:00 to 2026-11-04 00:00. A column is 3h.
It shows who held the GPU longest, in lower case if for under half of it.
Programs started without gpurun are not counted.
`
	if got != want {
		t.Errorf("got\n%s", got)
	}
}
