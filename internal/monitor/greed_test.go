package monitor

import "testing"

func TestOnlyGrowthIntoAReservationIsGreed(t *testing.T) {
	const gib, reserved = 1 << 30, 2 << 30
	type sample struct{ own, shortfall int64 }
	for name, c := range map[string]struct {
		samples []sample
		greedy  bool
	}{
		"at once":                  {[]sample{{20, 6}, {20, 6}}, true},
		"harmless at first":        {[]sample{{10, 0}, {16, 2}, {16, 2}}, true},
		"back into what it let go": {[]sample{{16, 0}, {2, 0}, {16, 2}, {16, 2}}, true},
		"on top of an outsider":    {[]sample{{4, 0}, {4, 1}, {6, 3}, {6, 3}}, true},
		"harmless":                 {[]sample{{10, 0}, {20, 0}, {20, 0}}, false},
		"within its size":          {[]sample{{1, 5}, {2, 6}, {2, 6}}, false},
		"an outsider took it":      {[]sample{{10, 0}, {10, 5}, {10, 5}, {10, 5}}, false},
		"a neighbour changed":      {[]sample{{8, 0}, {9, 5}, {10, 0}, {11, 5}}, false},
	} {
		var g greed
		for i, s := range c.samples {
			want := c.greedy && i == len(c.samples)-1
			if got := g.observe(s.own*gib, reserved, s.shortfall*gib); got != want {
				t.Errorf("%s: sample %d gives %v", name, i, got)
			}
		}
	}
}
