package launch

import (
	"slices"
	"testing"

	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

func TestARunsShareOfTheCores(t *testing.T) {
	cards := slices.Repeat([]placement.GPU{{Total: 24 * text.GiB}}, 8)
	for name, c := range map[string]struct{ runs, maxRunning, gpus, gib, want int }{
		"no sweep":         {gpus: 1},
		"one at a time":    {runs: 9, maxRunning: 1, gpus: 1},
		"all cards each":   {runs: 9, gpus: 8},
		"a card each":      {runs: 99, gpus: 1, want: 8},
		"few runs":         {runs: 2, gpus: 1, want: 32},
		"limited":          {runs: 99, maxRunning: 4, gpus: 1, want: 16},
		"a worker per GPU": {runs: 99, gpus: 4, want: 8},
		"two to a card":    {runs: 99, gpus: 1, gib: 10, want: 4},
		"more than cores":  {runs: 999, gpus: 1, gib: 1, want: 1},
		"no GPU":           {runs: 99, maxRunning: 4, want: 16},
	} {
		r := request()
		r.Wait, r.Row.Among, r.MaxRunning = true, c.runs, c.maxRunning
		var g machine.Grant
		g.GPUs, g.Among.GPUs, g.Shares = cards[:c.gpus], cards, []placement.Share{{Reserved: int64(c.gib) * text.GiB}}
		if c.gib > 0 {
			r.Size = &placement.Size{Bytes: g.Shares[0].Reserved}
		}
		if got := threadsFor(r, g, 64); got != c.want {
			t.Errorf("%s: %d threads, want %d", name, got, c.want)
		}
	}
}
