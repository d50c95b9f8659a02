//go:build soak

package soak

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
)

// A plan is one job, and what is done to it. It follows from the seed alone;
// where in the job's life its instants fall is up to the scheduler.
type plan struct {
	number int
	user   int
	limits string // for prlimit
	// mib is what the job takes. It differs between jobs that run together, and
	// so tells whose an allocation is.
	mib     int
	options string
	steps   string
	ending  string
	// pause is when gpurun is suspended for a while, if not zero.
	pause, end time.Duration
	// early counts the end from the launch, and not from the start of the job.
	early bool
	// trains says that the job has a trainer. awaitsTrainer counts the end from when
	// that is ready to save.
	trains, awaitsTrainer bool
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func newPlan(seed uint64, number int) plan {
	r := rand.New(rand.NewPCG(seed, uint64(number)))
	instant := func() time.Duration {
		return time.Duration(r.Int64N(int64(pick[time.Duration](r, 20, 150, 600, 600) * time.Millisecond)))
	}
	gib := pick(r, 5, 5, 10)
	p := plan{
		number: number, user: r.IntN(users), mib: gib*1024 - number%150, end: instant(), early: r.IntN(4) == 0,
		ending: pick(r, "exit", "exit", "crash", "time limit", "TERM", "INT", "HUP", "kill", "kill group", "kill keeper", "kill probe", "TERM, kill", "TERM, kill keeper"),
	}
	p.options = fmt.Sprintf("-w -m %dG --grace %s --verify-timeout 5 --driver-timeout 5", gib, pick(r, "0", "0.05", "0.2"))
	if r.IntN(8) == 0 {
		p.pause = instant()
	}
	if r.IntN(4) == 0 {
		return withTrainer(r, p, gib)
	}

	tree := branches(r, 3)
	switch r.IntN(12) {
	case 0:
		p.limits, tree = fmt.Sprint("--nproc=", 10+r.IntN(40)), tree+" fork [ setsid breed ]"
	case 1:
		// With too few descriptors it may run unreserved, so it takes next to nothing.
		p.limits, p.mib = fmt.Sprint("--nofile=", 10+r.IntN(20)), 100+number%150
	}
	take := fmt.Sprintf("ready took.%d alloc %d", number, p.mib)
	p.steps = pick(r, take+" "+tree, tree+" "+take, "daemon [ setsid ignore TERM "+take+" hold ] "+tree)

	// The time limit also ends a job whose signal came too early to count.
	limit, last := 1500*time.Millisecond, "hold"
	switch p.ending {
	case "exit":
		last = fmt.Sprintf("sleep %dus exit %d", p.end.Microseconds()/3, r.IntN(3))
	case "crash":
		last = fmt.Sprintf("sleep %dus raise %s", p.end.Microseconds()/3, pick(r, "SEGV", "KILL"))
	case "time limit":
		limit = p.end/3 + time.Millisecond
	}
	p.options += fmt.Sprintf(" --time-limit %dus", limit.Microseconds())
	p.steps = fmt.Sprintf("mark job.%d %s %s", number, p.steps, last)
	return p
}

func branches(r *rand.Rand, depth int) string {
	var steps []string
	for range r.IntN(depth + 1) {
		steps = append(steps,
			pick(r, "fork", "fork", "daemon", "forks 3"), "[", pick(r, "", "setsid", "setsid", "setpgid"),
			pick(r, "", "", "ignore TERM ignore INT ignore HUP", "name slurmstepd"), pick(r, "", "", "", "clearenv"),
			branches(r, depth-1),
			pick(r, "hold", "hold", "hold", "hold", "hold", "raise STOP hold", "sleep 30ms", "zombie", "", pick(r, "hop", "hold", "hold")), "]")
	}
	return strings.Join(steps, " ")
}
