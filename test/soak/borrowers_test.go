//go:build soak

package soak

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/gpurun/gpurun/test/rig"
)

// A lendingTally counts the broken promises of borrowers.
type lendingTally struct {
	borrowers, yields int
	// A borrower is lost if it ends, or never does, with its work undone though nobody
	// ended it. A yield is needless if the job that it names never starts, or has had
	// more cards yielded than it takes.
	twiceAtOnce, lost, needless int
	// overtaken yields are no fault: another card came free while the borrower saved.
	overtaken int
	faults    []string
}

func (t lendingTally) String() string {
	return fmt.Sprintf("%d borrowers yielded %d times: %d ran twice at once, %d were lost, %d yields served nobody; %d were overtaken by another card",
		t.borrowers, t.yields, t.twiceAtOnce, t.lost, t.needless, t.overtaken)
}

// borrowerJob takes its number, its size, and the steps of a first run. It stays
// locked while any of its processes lives. Later runs are brief, so that it ends.
const borrowerJob = `n=$1 size=$2; shift 2
exec 9>>lock.$n
flock -n 9 || echo $n >>twice
[ "$GPURUN_JOB_RESTARTS" = 0 ] || set -- sleep 100ms
exec simjob alloc $size "$@" ready done.$n`

// ordinaryJob notes where it starts.
const ordinaryJob = `echo $GPURUN_JOB_ID $CUDA_VISIBLE_DEVICES >>served; exec simjob alloc 5G sleep "$1"`

// A lendingSoak has borrowers run on a machine while ordinary jobs keep coming.
type lendingSoak struct {
	m        *rig.Machine
	gpurun   string
	patience time.Duration
	seed     uint64
	users    []*rig.Machine
	// needsYield keeps borrowers coming until one has yielded: whether an ordinary job
	// finds every card lent is a matter of timing.
	needsYield bool

	mu    sync.Mutex
	tally lendingTally
	// logs are the borrowers' messages.
	logs []string
}

func (s *lendingSoak) borrow(n int) {
	r := rand.New(rand.NewPCG(s.seed, uint64(n)))
	size := pick(r, "7G", "11G", "20G")
	options := "--preemptible --grace 0.3 -m " + size + pick(r, "", "", " -x")
	steps := pick(r, "", "ignore TERM", "daemon [ setsid ignore TERM hold ]", "forks 2 [ setpgid hold ]") + fmt.Sprintf(" sleep %dms", 400+r.IntN(1200))
	launcher := pick(r, s.users...).Start(fmt.Sprintf("%s %s sh borrower %d %s %s", s.gpurun, options, n, size, steps))

	endedByUs := r.IntN(6) == 0
	if endedByUs && !launcher.Ends(time.Duration(r.IntN(1500))*time.Millisecond) {
		launcher.Signal(pick(r, syscall.SIGTERM, syscall.Signal(40)))
	}
	ends := launcher.Ends(s.patience)
	launcher.Signal(syscall.SIGKILL)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.tally.borrowers++
	s.logs = append(s.logs, launcher.Stderr())
	accountedFor := endedByUs || s.m.Exists(fmt.Sprint("done.", n))
	if !ends || !accountedFor {
		s.tally.lost++
		s.tally.faults = append(s.tally.faults, "lost: "+launcher.Line+"\n"+launcher.Stderr())
	}
}

// keepLaunching never gives a launch up, so every one that is yielded to must start.
func (s *lendingSoak) keepLaunching(stream uint64, over *atomic.Bool) {
	r := rand.New(rand.NewPCG(s.seed+1, stream))
	for !over.Load() {
		time.Sleep(time.Duration(r.IntN(1200)) * time.Millisecond)
		options := pick(r, "-m 6G", "-m 14G", "-x", "-x -n 2") + pick(r, "", " -w")
		pick(r, s.users...).Start(fmt.Sprintf("%s %s sh ordinary %dms", s.gpurun, options, r.IntN(200))).Ends(s.patience)
	}
}

var yieldLine = regexp.MustCompile(`yielding GPU (\d) to \S+ job (\w+)`)

func (s *lendingSoak) judgeYields() {
	servedOn := map[string][]string{}
	for line := range strings.Lines(s.m.Read("served")) {
		id, gpus, _ := strings.Cut(strings.TrimSpace(line), " ")
		servedOn[id] = strings.Split(gpus, ",")
	}
	yieldedFor := map[string][]string{}
	for _, yield := range yieldLine.FindAllStringSubmatch(strings.Join(s.logs, ""), -1) {
		gpu, waiter := yield[1], yield[2]
		yieldedFor[waiter] = append(yieldedFor[waiter], gpu)
		s.tally.yields++
	}
	for waiter, gpus := range yieldedFor {
		unused := slices.DeleteFunc(slices.Clone(gpus), func(gpu string) bool { return slices.Contains(servedOn[waiter], gpu) })
		cards := slices.Compact(slices.Sorted(slices.Values(gpus)))
		if len(cards) <= len(servedOn[waiter]) {
			s.tally.overtaken += len(unused)
			continue
		}
		s.tally.needless += len(unused)
		s.tally.faults = append(s.tally.faults, fmt.Sprintf("GPUs %v were yielded for job %s, which ran on %v", gpus, waiter, servedOn[waiter]))
	}
}

func (s *lendingSoak) sawYield() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.logs, yieldLine.MatchString)
}

func (s *lendingSoak) run(borrowers int) lendingTally {
	s.m = s.m.With("GPURUN_HISTORY=off")
	s.m.Set(healthy)
	for name, content := range map[string]string{"borrower": borrowerJob, "ordinary": ordinaryJob, "twice": "", "served": ""} {
		s.m.Write(name, content)
	}
	for range users {
		s.users = append(s.users, s.m.AsNewUser())
	}

	var over atomic.Bool
	var ordinary, borrowing sync.WaitGroup
	for stream := range uint64(2) {
		ordinary.Go(func() { s.keepLaunching(stream, &over) })
	}
	deadline := time.Now().Add(s.patience)
	wanted := func(n int) bool {
		awaitsYield := s.needsYield && !s.sawYield()
		return n <= borrowers || awaitsYield && time.Now().Before(deadline)
	}
	var next atomic.Int64
	for range workers {
		borrowing.Go(func() {
			for n := int(next.Add(1)); wanted(n); n = int(next.Add(1)) {
				s.borrow(n)
			}
		})
	}
	borrowing.Wait()
	over.Store(true)
	ordinary.Wait()

	s.judgeYields()
	s.tally.twiceAtOnce = strings.Count(s.m.Read("twice"), "\n")
	return s.tally
}

func TestSoakOfBorrowers(t *testing.T) {
	m := rig.New(t, "")
	m.Need("flock")
	s := lendingSoak{m: m, gpurun: "gpurun", patience: 3 * rig.Patience, seed: *seed, needsYield: true}
	got := s.run(*jobs / 4)
	t.Log(got)
	for _, fault := range got.faults[:min(len(got.faults), 10)] {
		t.Error(fault)
	}
	if got.twiceAtOnce > 0 || got.yields == 0 {
		t.Error("a job ran twice at once, or none yielded")
	}
}

func TestEachCounterOfBorrowersCanFire(t *testing.T) {
	const forBorrowers = `[ "$1" = --preemptible ] || exec gpurun "$@"` + "\n"
	for name, c := range map[string]struct {
		script  string
		counter func(lendingTally) int
	}{
		"twice at once": {forBorrowers + `while [ "$1" != sh ]; do shift; done; "$@" & "$@"; wait`, func(t lendingTally) int { return t.twiceAtOnce }},
		// The launch succeeds with the borrower's work undone.
		"lost": {forBorrowers + `exec gpurun --preemptible -m 7G true`, func(t lendingTally) int { return t.lost }},
		// The launch that is yielded to does not run its job.
		"needless": {`[ "$1" = --preemptible ] && exec gpurun "$@"; exec gpurun -x true`, func(t lendingTally) int { return t.needless }},
	} {
		t.Run(name, func(t *testing.T) {
			m := rig.New(t, "")
			m.Need("flock")
			m.Write("broken", "#!/bin/sh\n"+c.script)
			s := lendingSoak{m: m, gpurun: "./broken", patience: rig.Patience, seed: *seed, needsYield: name == "needless"}
			if got := s.run(workers); c.counter(got) == 0 {
				t.Errorf("it did not fire: %s", got)
			}
		})
	}
}
