//go:build bench

package bench

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// The lab is made up.
const (
	labCards, labUsers = 8, 6
	day, month         = 24 * time.Hour, 30 * day
	// startUp is what a run spends on loading before it gets on, each time.
	startUp = time.Minute
)

type jobKind int

const (
	sweepRun jobKind = iota
	longRun
	shortTest
)

// A labJob is one job of the month, and how far it has got.
type labJob struct {
	id      string
	kind    jobKind
	user    int
	gpus    int
	arrives time.Duration
	// work is what it has left to do, and saving how long a checkpoint takes.
	work, saving time.Duration
}

// workload returns a month's jobs in order of arrival. People submit by day, five days
// a week.
func workload(seed uint64) (jobs []labJob) {
	random := rand.New(rand.NewPCG(seed, 0))
	between := func(least, most time.Duration) time.Duration {
		return least + time.Duration(random.Int64N(int64(most-least)))
	}
	add := func(j labJob) {
		j.id, j.saving = fmt.Sprint(len(jobs)), between(10*time.Second, time.Minute)
		jobs = append(jobs, j)
	}
	for date := time.Duration(0); date < month; date += day {
		if date/day%7 >= 5 {
			continue
		}
		for user := range labUsers {
			someTime := func() time.Duration { return date + between(9*time.Hour, 19*time.Hour) }
			if random.IntN(4) == 0 {
				at, each := someTime(), between(time.Hour, 4*time.Hour)
				for i := range 16 + random.IntN(33) {
					add(labJob{kind: sweepRun, user: user, gpus: 1, arrives: at + time.Duration(i), work: between(each*3/4, each*5/4)})
				}
			}
			if random.IntN(6) == 0 {
				add(labJob{kind: longRun, user: user, gpus: 2 << random.IntN(2), arrives: someTime(), work: between(8*time.Hour, 36*time.Hour)})
			}
			// Debugging comes in bursts.
			for range random.IntN(3) {
				at := someTime()
				for range 1 + random.IntN(6) {
					test := labJob{kind: shortTest, user: user, gpus: 1, arrives: at, work: between(time.Minute, 8*time.Minute)}
					add(test)
					at += test.work + between(2*time.Minute, 10*time.Minute)
				}
			}
		}
	}
	slices.SortStableFunc(jobs, func(a, b labJob) int { return int(a.arrives - b.arrives) })
	return jobs
}
