package mend

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/placement"
)

func TestWhatFollowsAnAttempt(t *testing.T) {
	detached := job.Unattended{Detach: true}
	retrying := func(n int) job.Unattended { return job.Unattended{Detach: true, Retry: &n} }
	oom := func(e Ending) Ending {
		e.Kind, e.GPUs, e.Symptom = Failed, 1, OutOfGPUMemory
		return e
	}
	starved, long := oom(Ending{Shared: true, Starved: true}), oom(Ending{Shared: true, Starved: true, Lasted: ShortRun})
	onBadCard := Ending{Kind: Failed, GPUs: 1, Blamed: make([]Blame, 1), CanMove: true}
	for name, c := range map[string]struct {
		spec   job.Unattended
		ending Ending
		want   string // why, and what follows if it ends so each time
	}{
		"a typo":                 {detached, Ending{Kind: Failed, GPUs: 1, Guessed: true, Shared: true, Starved: true}, ": []"},
		"a typo, retried":        {retrying(2), Ending{Kind: Failed}, ": [retry retry]"},
		"starved":                {detached, starved, "gpu-oom: [neighbour]"},
		"starved, retried":       {retrying(1), starved, "gpu-oom: [neighbour retry]"},
		"starved, forbidden":     {retrying(0), starved, "gpu-oom: []"},
		"starved, foreground":    {job.Unattended{Preemptible: true}, starved, "gpu-oom: []"},
		"starved late":           {detached, long, "gpu-oom: []"},
		"starved late, retried":  {retrying(1), long, "gpu-oom: [neighbour retry]"},
		"starved late, borrower": {job.Unattended{Detach: true, Preemptible: true}, long, "gpu-oom: [neighbour]"},
		"its own size too small": {detached, oom(Ending{Shared: true}), "gpu-oom: []"},
		"a guess too small":      {detached, oom(Ending{Shared: true, Guessed: true}), "gpu-oom: [guess]"},
		"too big for the card":   {detached, oom(Ending{Guessed: true}), "gpu-oom: []"},
		"over a guess":           {retrying(3), Ending{Kind: Limited, Limit: job.Overrun, Guessed: true}, "overrun: [guess]"},
		"over its own size":      {retrying(3), Ending{Kind: Limited, Limit: job.Overrun}, "overrun: []"},
		"at a limit":             {retrying(3), Ending{Kind: Limited, Limit: job.MaxMemory, Guessed: true}, "max-memory: []"},
		"a bad card":             {detached, onBadCard, "bad-gpu: [bad-gpu]"},
		"the only card":          {detached, Ending{Kind: Failed, GPUs: 1, Blamed: make([]Blame, 1)}, "bad-gpu: []"},
		"one of two cards":       {detached, Ending{Kind: Failed, GPUs: 2, Symptom: ECCError, CanMove: true}, "bad-gpu: []"},
		"no card":                {detached, Ending{Kind: Failed, Symptom: ECCError}, ": []"},
		"a port":                 {detached, Ending{Kind: Failed, Symptom: PortTaken}, "port-in-use: []"},
		"kill -9":                {detached, oom(Ending{Killed: true, Shared: true, Starved: true}), ": []"},
		"the kernel":             {detached, Ending{Kind: Failed, Killed: true, HostKills: 1}, "host-oom: []"},
		"the kernel, a worker":   {detached, Ending{Kind: Failed, Symptom: WorkerKilled, HostKills: 1}, "host-oom: []"},
		"the kernel, a stranger": {detached, Ending{Kind: Failed, HostKills: 1}, ": []"},
	} {
		var reasons []Reason
		for d := Decide(c.spec, Past{}, c.ending); d.Again != ""; d = Decide(c.spec, d.Past, c.ending) {
			reasons = append(reasons, d.Again)
		}
		if got := fmt.Sprintf("%s: %v", c.ending.Why(), reasons); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestABorrowerBacksOff(t *testing.T) {
	var d Decision
	var pauses []time.Duration
	for _, minutes := range []time.Duration{1, 1, 1, 1, 1, 1, 1, 1, 60, 1} {
		d = Decide(job.Unattended{Preemptible: true}, d.Past, Ending{Kind: Yielded, Lasted: minutes * time.Minute})
		pauses = append(pauses, d.Pause)
	}
	if got := fmt.Sprint(pauses); got != "[0s 5s 15s 45s 2m15s 6m45s 10m0s 10m0s 0s 5s]" {
		t.Error(got)
	}
}

func anyEnding(t *rapid.T) Ending {
	flag := func(name string) bool { return rapid.Bool().Draw(t, name) }
	rarely := func(name string) bool { return rapid.IntRange(0, 9).Draw(t, name) == 5 }
	return Ending{
		Kind:    rapid.SampledFrom([]Kind{Failed, Failed, Failed, Yielded, Limited, Succeeded, Stopped}).Draw(t, "kind"),
		Limit:   rapid.SampledFrom([]job.Why{job.Overrun, job.TimeLimit, job.MaxMemory, job.IdleTimeout}).Draw(t, "limit"),
		Symptom: rapid.SampledFrom([]Symptom{OutOfGPUMemory, "", ECCError, PortTaken, OutOfHostMemory}).Draw(t, "symptom"),
		Lasted:  rapid.SampledFrom([]time.Duration{time.Second, time.Hour}).Draw(t, "lasted"),
		GPUs:    1, Blamed: make([]Blame, rapid.IntRange(0, 1).Draw(t, "blamed")), CanMove: flag("can move"),
		Guessed: flag("guessed"), Shared: flag("shared"), Starved: flag("starved"),
		Asked: rarely("asked"), MayStillRun: rarely("may still run"), Killed: rarely("killed"),
	}
}

func TestAJobRunsAgainOnlyWithinItsTerms(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		spec := job.Unattended{
			Detach: rapid.IntRange(0, 5).Draw(t, "detach") != 5, Preemptible: rapid.Bool().Draw(t, "borrows"),
			Retry: rapid.Ptr(rapid.IntRange(0, 3), true).Draw(t, "retry"),
		}
		var past Past
		retries, mendings := 0, 0
		for range 20 {
			e := anyEnding(t)
			d := Decide(spec, past, e)
			afterFailure := d.Again != "" && d.Again != Yield
			owed := spec.Detach && e.Kind == Failed && retries < spec.Retries() && !e.Asked || e.Kind == Yielded
			if d.Again == Retry {
				retries++
			} else if mends(d.Again) {
				mendings++
			}
			atRisk := e.Lasted >= ShortRun && spec.Retry == nil && !spec.Preemptible
			for rule, broken := range map[string]bool{
				"never beside what is left of it":     d.Again != "" && e.MayStillRun,
				"a yield or a retry is never lost":    d.Again == "" && owed && !e.MayStillRun,
				"only a yield is one":                 d.Again == Yield && e.Kind != Yielded,
				"a success or a request is final":     afterFailure && (e.Kind == Succeeded || e.Kind == Stopped || e.Asked),
				"only a detached job":                 afterFailure && !spec.Detach,
				"a limit is final, but for a guess":   afterFailure && e.Kind == Limited && (e.Limit != job.Overrun || d.Again != WrongGuess),
				"no more retries than were asked for": retries > spec.Retries(),
				"one mending":                         mendings > 1,
				"mending takes a known cause":         mends(d.Again) && e.Why() == "",
				"mending overwrites no checkpoint":    mends(d.Again) && atRisk,
				"--retry 0 forbids":                   afterFailure && spec.Retry != nil && *spec.Retry == 0,
				"mending changes where it runs":       mends(d.Again) && !d.Past.Alone && len(d.Past.Left) == 0,
				"a retry pauses, briefly":             d.Again == Retry && (d.Pause <= 0 || d.Pause > time.Minute),
			} {
				if broken {
					t.Fatalf("%s: %+v after %+v", rule, d, e)
				}
			}
			past = d.Past
		}
	})
}

func TestWhichCardIsBlamed(t *testing.T) {
	const unknown = placement.Unknown
	for name, c := range map[string]struct {
		before, after []int64 // ECC errors
		fault         placement.Fault
		symptom       Symptom
		want          string
	}{
		"its own fault":          {[]int64{0}, []int64{0}, "", "", ""},
		"old errors":             {[]int64{3}, []int64{3}, "", OutOfGPUMemory, ""},
		"errors not read before": {[]int64{unknown}, []int64{3}, "", "", ""},
		"a slow driver":          {[]int64{0}, []int64{unknown}, placement.Silent, "", ""},
		"new errors":             {[]int64{3, 0}, []int64{3, 1}, "", ECCError, "1 ecc true;"},
		"old errors, borne out":  {[]int64{3}, []int64{3}, "", ECCError, "0 ecc true;"},
		"it awaits a reset":      {[]int64{0}, []int64{0}, placement.NeedsReset, "", "0 fault true;"},
		"only the log":           {[]int64{unknown}, []int64{unknown}, "", NVLinkError, "0 nvlink false;"},
		"only the log, of two":   {[]int64{3, 0}, []int64{3, 0}, "", ECCError, ""},
	} {
		var given []placement.GPU
		var now placement.Snapshot
		for i := range c.before {
			given = append(given, placement.GPU{Index: i, UUID: fmt.Sprint(i), ECCErrors: c.before[i]})
			now.GPUs = append(now.GPUs, placement.GPU{UUID: fmt.Sprint(i), ECCErrors: c.after[i], Fault: c.fault})
		}
		got := ""
		for _, b := range Blames(given, now, c.symptom) {
			got += fmt.Sprintf("%d %s %v;", b.GPU.Index, string(b.Cause), b.ByDriver)
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func mends(r Reason) bool { return r == WrongGuess || r == GreedyNeighbour || r == BadCard }
