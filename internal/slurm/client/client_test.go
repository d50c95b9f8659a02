package client

import (
	"slices"
	"testing"
	"time"
)

func TestAListingHasTasksAndSurvivesComments(t *testing.T) {
	l := parseListing("7_0|RUNNING|None|a|b gpurun:x\n7_[1-9%2]|CANCELLED|JobArrayTaskLimit|gpurun:x\n8|NEW_STATE|None|two\nlines\n")
	for id, want := range map[string]Entry{
		"7_0": {Running, "None", "a|b gpurun:x"}, "7_5": {Cancelled, "JobArrayTaskLimit", "gpurun:x"}, "8": {"NEW_STATE", "None", "two"}, "9_1": {},
	} {
		if got, _ := l.Find(id); got != want {
			t.Errorf("%s: got %v, want %v", id, got, want)
		}
	}
	if State("NEW_STATE").Ended() || Completing.Ended() || !State("NODE_FAIL").Ended() {
		t.Error("only a known end is one")
	}
}

func TestProgress(t *testing.T) {
	for line, want := range map[string]Progress{
		"0   0:59  N/A RUNNING\n":                   {State: Running, Left: 59 * time.Second, Limited: true},
		"2   1-03:00:05  None COMPLETING\n":         {State: Completing, Restarts: 2, Left: 27*time.Hour + 5*time.Second, Limited: true},
		"0   UNLIMITED 2026-01-02T03:04:05 RUNNING": {State: Running, Preempted: true},
		"0   INVALID N/A TIMEOUT":                   {State: Timeout, Limited: true},
	} {
		if got, err := parseProgress(line); got != want || err != nil {
			t.Errorf("%q: got %v and %v, want %v", line, got, err, want)
		}
	}
	if _, err := parseProgress(""); err == nil {
		t.Error("no line is no answer")
	}
}

func TestTasksInARowAreOneRange(t *testing.T) {
	got := inRanges([]string{"6", "7_0", "7_1", "7_2", "7_4", "8_5", "9"})
	if want := []string{"6", "7_[0-2]", "7_4", "8_5", "9"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
