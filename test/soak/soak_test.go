//go:build soak

package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/test/rig"
)

const (
	workers = 12
	users   = 3
	card    = "gpu Card total=24G\n"
	// There is room for fewer jobs than there are workers, so some always queue.
	healthy = "release-delay 40ms\n" + card + card + card
)

type counter string

const (
	survivors       counter = "survivors"
	bystanders      counter = "bystanders signalled"
	overbooked      counter = "overbooked cards"
	falseFreed      counter = "false freed verdicts"
	staleClaims     counter = "stale claims"
	hangs           counter = "hangs"
	lostCheckpoints counter = "lost checkpoints"
	droppedWaiters  counter = "dropped waiters"
)

type soak struct {
	m        *rig.Machine
	gpurun   string
	patience time.Duration
	users    []*rig.Machine
	// arrivals is locked to keep new launches out.
	arrivals sync.Mutex

	mu       sync.Mutex
	counts   map[counter]int
	outcomes map[string]int
	faults   []string
	// checkpoints is how many trainers were asked to end, and saved.
	checkpoints int
}

func (s *soak) count(c counter, detail string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts[c]++
	s.faults = append(s.faults, fmt.Sprintf("%s: %s", c, detail))
}

func (s *soak) summary() string {
	var parts []string
	for _, c := range []counter{survivors, bystanders, overbooked, falseFreed, staleClaims, hangs, lostCheckpoints, droppedWaiters} {
		parts = append(parts, fmt.Sprintf("%d %s", s.counts[c], c))
	}
	return fmt.Sprintf("%s; %d checkpoints saved; outcomes %v", strings.Join(parts, ", "), s.checkpoints, s.outcomes)
}

func (s *soak) run(jobs int, seed uint64) {
	s.counts, s.outcomes = map[counter]int{}, map[string]int{}
	s.m = s.m.With("GPURUN_HISTORY=off")
	s.m.Set(healthy)
	s.m.Write("hit", "")
	ctx, stop := context.WithCancel(context.Background())
	var background, running sync.WaitGroup
	for range users {
		user := s.m.AsNewUser()
		s.users = append(s.users, user)
		// One bystander of each user stays throughout, and is on a GPU.
		name := fmt.Sprint("bystander.", user.UID)
		lasting := user.Start(trapped + "alloc-on 0 200M ready " + name + " hold")
		user.PID(name)
		defer s.dismiss(lasting)
	}
	background.Go(func() { s.crowd(ctx) })
	background.Go(func() { s.upsetDriver(ctx, seed) })

	var next atomic.Int64
	for range workers {
		running.Go(func() {
			for n := int(next.Add(1)); n <= jobs; n = int(next.Add(1)) {
				s.job(newPlan(seed, n))
			}
		})
	}
	running.Wait()
	stop()
	background.Wait()

	for range strings.Count(s.m.Read("hit"), "\n") {
		s.count(bystanders, "one caught a signal")
	}
	// Root's look removes every user's dead records.
	s.m.Status()
	for _, name := range s.m.Records("claim", "wait", "order") {
		s.count(staleClaims, name+" "+s.m.Read("state/"+name))
	}
}

const trapped = "simjob count TERM hit count INT hit count HUP hit count USR1 hit count CONT hit "

func (s *soak) dismiss(p *rig.Process) {
	if state, _ := proc.ReadStat(p.PID); !p.Running() || state.Stopped() {
		s.count(bystanders, "one was killed or stopped: "+p.Stderr())
	}
	p.Signal(syscall.SIGKILL)
}

// crowd keeps starting bystanders as the jobs' own users, on PIDs that have just
// come free.
func (s *soak) crowd(ctx context.Context) {
	var present []*rig.Process
	for i := 0; pause(ctx, 50*time.Millisecond); i++ {
		if i%10 == 0 {
			rig.Must(s.m.T, os.WriteFile("/proc/sys/kernel/ns_last_pid", []byte("300"), 0))
		}
		if present = append(present, s.users[i%users].Start(trapped+"hold")); len(present) > 40 {
			s.dismiss(present[0])
			present = present[1:]
		}
	}
	for _, p := range present {
		s.dismiss(p)
	}
}

func (s *soak) upsetDriver(ctx context.Context, seed uint64) {
	r := rand.New(rand.NewPCG(seed, 0))
	for round := 0; pause(ctx, 2*time.Second); round++ {
		if round%2 == 1 {
			s.outage(ctx, r, round/2)
			continue
		}
		s.m.Set(pick(r, "init hang\n"+healthy, "init crash\n"+healthy, "init exit\n"+healthy, "init unknown\n"+healthy,
			strings.TrimSpace(healthy)+" fault="+pick(r, "lost", "hang", "bad-count")))
		pause(ctx, time.Duration(r.IntN(150))*time.Millisecond)
		s.m.Set(healthy)
	}
}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

var verdict = regexp.MustCompile(`memory (freed \(judged|freed|still held|unverified)`)

func (s *soak) job(p plan) {
	user, prefix := s.users[p.user], ""
	if p.limits != "" {
		// A user of its own, so that the limit is not used up by other jobs.
		user, prefix = s.m.AsNewUser(), "prlimit "+p.limits+" "
	}
	s.arrivals.Lock()
	launcher := user.Start(fmt.Sprintf("%s%s %s simjob %s", prefix, s.gpurun, p.options, p.steps))
	s.arrivals.Unlock()
	about := func() string {
		return fmt.Sprintf("job %d, %s: %s\n%.1500s", p.number, p.ending, launcher.Line, launcher.Stderr())
	}
	var suspension sync.WaitGroup
	defer suspension.Wait()
	suspension.Go(func() {
		if p.pause > 0 && !launcher.Ends(p.pause) {
			launcher.Signal(syscall.SIGSTOP)
			launcher.Ends(p.pause)
			launcher.Signal(syscall.SIGCONT)
		}
	})
	mark := fmt.Sprint("job.", p.number)
	rig.Eventually(s.patience, func() bool { return p.early || s.m.Exists(mark) || !launcher.Running() })
	if p.awaitsTrainer {
		rig.Eventually(s.patience, func() bool { return s.isTraining(p) || !launcher.Running() })
	}
	mustSave := s.isTraining(p)
	for step := range strings.SplitSeq(p.ending, ", ") {
		if !launcher.Ends(p.end) {
			strike(launcher, step)
		}
		p.end /= 8
	}
	if p.trains {
		s.checkTrainer(p, mustSave, about)
	}
	if !launcher.Ends(s.patience) {
		s.count(hangs, about())
		launcher.Signal(syscall.SIGKILL)
		return
	}

	r := launcher.Result()
	lived, charged := s.m.Lives(mark), s.charged(p)
	outcome := "no verdict"
	if found := verdict.FindStringSubmatch(r.Stderr); found != nil {
		outcome = strings.Replace(found[1], " (judged", " by total", 1)
	} else if !s.m.Exists(mark) {
		outcome = "not started"
	}
	// Without a verdict gpurun has died, and its keeper has the grace to go through.
	if lived && (outcome != "no verdict" || !rig.Eventually(s.patience, func() bool { return !s.m.Lives(mark) })) {
		s.count(survivors, about())
	}
	if wasDropped(p, r) {
		s.count(droppedWaiters, about())
	}
	if outcome == "freed" && charged {
		s.count(falseFreed, about())
	}
	if strings.Contains(launcher.Stderr(), "out of memory") {
		s.count(overbooked, about())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outcomes[outcome]++
}

func strike(launcher *rig.Process, step string) {
	helper := func(name string) {
		if id, ok := launcher.FindChild(name); ok {
			_ = id.Signal(syscall.SIGKILL)
		}
	}
	switch step {
	case "kill keeper":
		helper("job-keeper")
	case "kill probe":
		helper("nvml-probe")
	case "kill group":
		launcher.KillGroup()
	case "kill", "TERM", "INT", "HUP":
		launcher.Signal(map[string]syscall.Signal{"kill": syscall.SIGKILL, "TERM": syscall.SIGTERM, "INT": syscall.SIGINT, "HUP": syscall.SIGHUP}[step])
	}
}

// charged reports whether the simulator still counts the job's allocation. Each
// has a file, slow-MINOR-START-LENGTH, until it is released.
func (s *soak) charged(p plan) bool {
	pid := strings.TrimSpace(s.m.Read(fmt.Sprint("took.", p.number)))
	traces, _ := filepath.Glob(s.m.Path(fmt.Sprintf("dev/slow-*-*-%d", p.mib+1)))
	return slices.ContainsFunc(traces, func(path string) bool {
		var minor, start int
		_, _ = fmt.Sscanf(filepath.Base(path), "slow-%d-%d", &minor, &start)
		return fmt.Sprint(start>>40) == pid
	})
}
