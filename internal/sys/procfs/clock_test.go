package procfs

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestParseTimeOffset(t *testing.T) {
	for content, want := range map[string]time.Duration{
		"": 0,
		"monotonic           7         0\nboottime            0         0\n": 0,
		"monotonic           0         0\nboottime         1000         0\n": 1000 * time.Second,
		"monotonic           0         0\nboottime         -100 500000000\n": -99500 * time.Millisecond,
	} {
		if got := parseTimeOffset(content); got != TimeOffset(want) {
			t.Errorf("%q: got %v, want %v", content, time.Duration(got), want)
		}
	}
}

func TestHostStartUndoesTheKernelsShift(t *testing.T) {
	const year = int64(365 * 24 * time.Hour)
	rapid.Check(t, func(t *rapid.T) {
		started := rapid.Int64Range(0, year).Draw(t, "started")
		offset := TimeOffset(rapid.Int64Range(-year, year).Draw(t, "offset"))
		if rapid.Bool().Draw(t, "whole seconds") {
			offset -= offset % TimeOffset(time.Second)
		}
		shown := uint64(started+int64(offset)) / uint64(Tick)
		got, want := offset.HostStart(shown), uint64(started)/uint64(Tick)
		excused := offset.MayBeEarly(got) && got+1 == want
		if got != want && !excused {
			t.Fatalf("got %d, want %d", got, want)
		}
	})
	if TimeOffset(0).MayBeEarly(0) || TimeOffset(time.Hour).MayBeEarly(5) {
		t.Error("an exact start time passes for a rounded one")
	}
}
