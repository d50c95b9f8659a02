package policy

import (
	"strings"
	"testing"
	"time"

	"github.com/gpurun/gpurun/placement"
)

var oneGPU = []placement.GPU{{UUID: "GPU-a"}}

const closed = "[[gpus]]\ndevices = 0\nusers = []\n"

func TestTimesAreTheServers(t *testing.T) {
	actual := serverZone
	defer func() { serverZone = actual }()
	serverZone = func() *time.Location { return time.FixedZone("FAR", -(7*3600 + 600)) }
	for written, want := range map[string]struct{ from, until, shown string }{
		"2027-02-01":                {"2027-02-01T07:10", "2027-02-02T07:10", "2027-02-01 FAR"},
		"'2027-02-01'":              {"2027-02-01T07:10", "2027-02-02T07:10", "2027-02-01 FAR"},
		"2027-02-01T08:00:00":       {"2027-02-01T15:10", "2027-02-01T15:10", "2027-02-01 08:00 FAR"},
		"2027-02-01T12:00:00+01:00": {"2027-02-01T11:00", "2027-02-01T11:00", "2027-02-01 03:50 FAR"},
	} {
		const layout = "2006-01-02T15:04"
		from := mustParse(t, closed+"from = "+written).cards[0].from
		until := mustParse(t, closed+"until = "+written).cards[0].until
		if from.at.UTC().Format(layout) != want.from || until.at.UTC().Format(layout) != want.until || until.written != want.shown {
			t.Errorf("%s: from %v, until %v", written, from, until)
		}
	}
}

func TestARuleShowsUntilItLapses(t *testing.T) {
	p := mustParse(t, closed+"from = 2027-02-01T08:00:00Z\nuntil = 2027-02-01T12:00:00Z\nreason = \"new\\n\\u001b[2Jdriver\"")
	from := time.Date(2027, 2, 1, 8, 0, 0, 0, time.UTC)
	for after, want := range map[time.Duration]int{-time.Second: 1, 0: 1, 4*time.Hour - time.Second: 1, 4 * time.Hour: 0} {
		if got := p.Restrictions(oneGPU, from.Add(after)); len(got) != want {
			t.Errorf("%v after its beginning: %+v", after, got)
		}
	}
	if x := p.Restrictions(oneGPU, from)[0]; !x.From.Equal(from) || !strings.HasSuffix(x.Text, `: new \x1b[2Jdriver`) {
		t.Errorf("read as %+v", x)
	}
}

func TestARuleThatLapsesBeforeItBeginsIsAMistake(t *testing.T) {
	mustParse(t, closed+"from = 2027-02-01\nuntil = 2027-02-01")
	p := parse("p.toml", []byte(closed+"from = 2027-02-02\nuntil = 2027-02-01"))
	if len(p.cards) > 0 || len(p.Warnings) != 1 || !strings.Contains(p.Warnings[0], "its from must be before its until") {
		t.Errorf("read as %+v", p)
	}
}
