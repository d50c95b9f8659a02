package text

import (
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestEverySpellingOfASizeIsTheSame(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		quarters := rapid.Int64Range(0, 4000).Draw(t, "quarters")
		power := rapid.IntRange(0, 3).Draw(t, "unit")
		unit := string("KMGT"[power]) + rapid.SampledFrom([]string{"", "B", "i", "iB"}).Draw(t, "suffix")
		if rapid.Bool().Draw(t, "lower") {
			unit = strings.ToLower(unit)
		}
		spelling := fmt.Sprint(float64(quarters)/4) + rapid.SampledFrom([]string{"", " "}).Draw(t, "blank") + unit
		if got, _, err := ParseSize(spelling); err != nil || got != quarters<<(10*(power+1))/4 {
			t.Fatalf("%q: %d, %v", spelling, got, err)
		}
	})
}

func TestWhatIsPrintedAsFreeCanBeAskedFor(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		free := rapid.Int64Range(0, 200<<10).Draw(t, "MiB") * MiB
		if got, _, err := ParseSize(Bytes(free)); err != nil || got > free || free-got > GiB/10 {
			t.Fatalf("%d prints as %s, which is %d, %v", free, Bytes(free), got, err)
		}
	})
}

func TestBadSizes(t *testing.T) {
	for size, says := range map[string]string{
		"6": "6G", "6144": "6144M", "6,5G": "6.5G", "6,144M": "6144M", "101%": "above 100", "9999T": "too large",
		"": "such as", "G": "such as", "-1G": "such as", "1e3M": "such as", "6GG": "such as", "6B": "such as", "NaNG": "such as", "1.2.3G": "such as",
	} {
		if _, _, err := ParseSize(size); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%q: %v, want %q", size, err, says)
		}
	}
}

func TestDurations(t *testing.T) {
	const bad = -1
	for spelling, want := range map[string]time.Duration{
		"30": 30 * time.Second, "0": 0, "0.5": time.Second / 2, "90S": 90 * time.Second, "1h30m": 90 * time.Minute, "2d": 48 * time.Hour, "1.5d1h": 37 * time.Hour,
		"1:30:00": 90 * time.Minute, "00:90:05": 5405 * time.Second, "2-00:00:00": 48 * time.Hour, "1-12": 36 * time.Hour, "1-0:30": 1470 * time.Minute,
		"1:2:3:4": bad, "1::": bad, "1-": bad, "1-2-3": bad, "1h:00:00": bad, "99999999-0": bad,
		"": bad, "-1": bad, "1d-1h": bad, "1:30": bad, "1d5": bad, "soon": bad, "99999999d": bad,
	} {
		if got, err := ParseDuration(spelling); (err != nil) != (want == bad) || err == nil && got != want {
			t.Errorf("%q: %v, %v", spelling, got, err)
		}
	}
}

func FuzzUnits(f *testing.F) {
	for _, seed := range []string{"6.5 GiB", "50%", "6,5G", "1d2h", ".", "1d0"} {
		f.Add(seed, uint16(90))
	}
	f.Fuzz(func(t *testing.T, s string, n uint16) {
		if got, _, err := ParseSize(fmt.Sprint(n, "M")); err != nil || got != int64(n)*MiB {
			t.Fatalf("%dM: %d, %v", n, got, err)
		}
		if got, err := ParseDuration(fmt.Sprint(n)); err != nil || got != time.Duration(n)*time.Second {
			t.Fatalf("%d seconds: %v, %v", n, got, err)
		}
		bytes, fraction, _ := ParseSize(s)
		d, _ := ParseDuration(s)
		if bytes < 0 || bytes > 1<<50 || !(fraction >= 0 && fraction <= 1) || d < 0 {
			t.Fatalf("%q: %d, %g, %v", s, bytes, fraction, d)
		}
	})
}

func FuzzCut(f *testing.F) {
	for _, seed := range []string{"\x1b[2J", "訓練🙂訓練🙂", "\xff\u009b\u202e", "e\u0301\n", "fits"} {
		f.Add(seed, uint8(7))
	}
	f.Fuzz(func(t *testing.T, s string, width uint8) {
		got := Cut(s, int(width))
		if !utf8.ValidString(got) || strings.ContainsFunc(got, unicode.IsControl) || Width(got) > int(width) {
			t.Fatalf("%q in %d columns: %q", s, width, got)
		}
		if len(s) > 1000 {
			return // Cut also bounds the bytes
		}
		whole := Safe(s)
		if Width(whole) <= int(width) && got != whole {
			t.Fatalf("%q fits in %d columns, but became %q", s, width, got)
		}
		if !strings.HasPrefix(whole, strings.TrimRight(got, ".")) {
			t.Fatalf("%q is not the start of %q", got, whole)
		}
	})
}
