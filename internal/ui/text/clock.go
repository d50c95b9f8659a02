package text

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// ByTime returns "15:04", with the date unless that is today's. It rounds up to the minute,
// so that "by" stays true.
func ByTime(t, now time.Time) string {
	t = t.Add(time.Minute - 1).Truncate(time.Minute).Local()
	if t.Format(time.DateOnly) == now.Local().Format(time.DateOnly) {
		return t.Format("15:04")
	}
	return t.Format("Jan 02 15:04")
}

// fromClock rewrites Slurm's "1:30:00" and "2-12:00:00" as "1h30m0s" and
// "2d12h0m0s". After the days, Slurm lets the seconds and the minutes be left out.
func fromClock(s string) (string, error) {
	days, clock, hasDays := strings.Cut(s, "-")
	if !hasDays {
		days, clock = "0", s
	}
	var numbers []uint64
	for _, field := range append([]string{days}, strings.Split(clock, ":")...) {
		n, err := strconv.ParseUint(field, 10, 32)
		if err != nil {
			return "", errDurationForm
		}
		numbers = append(numbers, n)
	}
	units := []string{"d", "h", "m", "s"}
	if len(numbers) > len(units) {
		return "", errDurationForm
	}
	if len(numbers) == 3 && !hasDays {
		return "", ambiguousClock(numbers[1], numbers[2])
	}
	var b strings.Builder
	for i, n := range numbers {
		fmt.Fprint(&b, n, units[i])
	}
	return b.String(), nil
}

// ambiguousClock is for "30:00": minutes to Slurm, and hours to LSF and most people.
func ambiguousClock(first, second uint64) error {
	short, long := fmt.Sprintf("%dm", first), fmt.Sprintf("%dh", first)
	if second > 0 {
		short += fmt.Sprintf("%ds", second)
		long += fmt.Sprintf("%dm", second)
	}
	return fmt.Errorf("it is ambiguous: write %s (0:%02d:%02d) or %s (%[2]d:%02[3]d:00)", short, first, second, long)
}

var errDurationForm = errors.New("write a duration such as 30, 90s, 1h30m or 2d")
