package text

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// Binary units, as nvidia-smi uses them.
const (
	MiB int64 = 1 << 20
	GiB int64 = 1 << 30
)

// Bytes prints a size such as "549 MiB", "6 GiB" or "21.4 GiB". It rounds down,
// so that what is printed as free can be asked for.
func Bytes(n int64) string {
	switch {
	case n > 0 && n < MiB:
		return fmt.Sprintf("%d KiB", n>>10)
	case n < GiB:
		return fmt.Sprintf("%d MiB", max(0, n/MiB))
	}
	// The allowance keeps 6.1G, which is not a whole number of bytes, at 6.1.
	tenths := math.Floor(float64(n)/float64(GiB)*10 + 1e-6)
	return strconv.FormatFloat(tenths/10, 'f', -1, 64) + " GiB"
}

// cutNumber splits "6.5G" into 6.5 and "G".
func cutNumber(s string) (n float64, rest string, ok bool) {
	rest = strings.TrimLeft(s, "0123456789.")
	n, err := strconv.ParseFloat(s[:len(s)-len(rest)], 64)
	return n, rest, err == nil
}

// ParseSize reads "6G", "6 GiB", "6144m" or "50%". A percentage comes back as
// a fraction, and any other size in bytes.
func ParseSize(s string) (bytes int64, fraction float64, err error) {
	s = strings.TrimSpace(s)
	n, unit, ok := cutNumber(s)
	unit = strings.ToLower(strings.TrimSpace(unit))
	switch {
	case ok && strings.HasPrefix(unit, ","):
		return 0, 0, fmt.Errorf("write %s, with a point for decimals and no commas", withoutCommas(s))
	case ok && unit == "" && n >= 256:
		return 0, 0, fmt.Errorf("it needs a unit: write %sM for MiB", s)
	case ok && unit == "":
		return 0, 0, fmt.Errorf("it needs a unit: write %sG for GiB, or %[1]sM for MiB", s)
	case ok && unit == "%":
		if n > 100 {
			return 0, 0, errors.New("a percentage cannot be above 100")
		}
		return 0, n / 100, nil
	}
	unit = strings.TrimSuffix(strings.TrimSuffix(unit, "b"), "i")
	power := strings.Index("kmgt", unit)
	if !ok || len(unit) != 1 || power < 0 {
		return 0, 0, errors.New("write a size such as 6G, 512M or 50%")
	}
	if n = math.Ldexp(n, 10*(power+1)); n > 1<<50 {
		return 0, 0, errors.New("it is too large")
	}
	return int64(math.Ceil(n)), 0, nil
}

// withoutCommas takes the comma of 6,144M for a separator, and that of 6,5G
// for a decimal point.
func withoutCommas(s string) string {
	_, after, _ := strings.Cut(s, ",")
	if len(after)-len(strings.TrimLeft(after, "0123456789")) == 3 {
		return strings.ReplaceAll(s, ",", "")
	}
	return strings.ReplaceAll(s, ",", ".")
}

// ParseDuration reads "30" (seconds), "90s", "1h30m", "2d", "1:30:00" or "2-00:00:00".
func ParseDuration(s string) (time.Duration, error) {
	s = strings.ToLower(strings.TrimSpace(s))
	if !strings.ContainsAny(s, ":-") {
		return parseUnits(s)
	}
	withUnits, err := fromClock(s)
	if err != nil {
		return 0, err
	}
	return parseUnits(withUnits)
}

func parseUnits(s string) (time.Duration, error) {
	const day, longest = 24 * time.Hour, 100 * 365 * 24 * time.Hour
	n, rest, ok := cutNumber(s)
	var days float64
	switch {
	case !ok:
		return 0, errDurationForm
	case rest == "":
		s += "s"
	case rest == "d":
		days, s = n, "0s"
	case rest[0] == 'd':
		days, s = n, rest[1:]
	}
	d, err := time.ParseDuration(s)
	if err != nil || d < 0 || s[0] == '+' {
		return 0, errDurationForm
	}
	if days > float64(longest/day) || d > longest {
		return 0, errors.New("it is too long")
	}
	return d + time.Duration(days*float64(day)), nil
}

// Duration prints the two largest units: "0.4s", "12m3s", "5h2m", "21d4h".
func Duration(d time.Duration) string {
	s := int64(d / time.Second)
	pair := func(large int64, unit string, small int64, smallUnit string) string {
		if small == 0 {
			return fmt.Sprintf("%d%s", large, unit)
		}
		return fmt.Sprintf("%d%s%d%s", large, unit, small, smallUnit)
	}
	switch {
	case s < 10:
		return strconv.FormatFloat(max(0, d).Round(100*time.Millisecond).Seconds(), 'f', -1, 64) + "s"
	case s < 60:
		return fmt.Sprintf("%ds", s)
	case s < 3600:
		return pair(s/60, "m", s%60, "s")
	case s < 86400:
		return pair(s/3600, "h", s/60%60, "m")
	}
	return pair(s/86400, "d", s/3600%24, "h")
}
