//go:build soak

package soak

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

// A tally counts the broken promises of detached jobs.
type tally struct {
	mu sync.Mutex
	// queued counts each time that a job was, and requeued those that were by requeue.
	queued, requeued int
	// A job has vanished if it was queued and is not in the history, or is there as a
	// success without having run, or could not be brought to its end by requeue.
	vanished, ranTwice, ranEarly int
}

func (t *tally) String() string {
	return fmt.Sprintf("%d queued, %d of them by requeue: %d vanished, %d ran twice, %d ran before a job that it follows",
		t.queued, t.requeued, t.vanished, t.ranTwice, t.ranEarly)
}

// sweepJob takes its name, whether it fails at first, and the jobs that it follows.
const sweepJob = `name=$1 flaky=$2; shift 2
echo $GPURUN_JOB_ID >>ran
for earlier; do [ -e done.$earlier ] || echo $name >>early; done
simjob alloc 5G sleep 30ms || exit
if [ $flaky = true ] && [ ! -e failed.$name ]; then touch failed.$name; exit 1; fi
touch done.$name`

// A sweep is one user's detached jobs.
type sweep struct {
	m      *rig.Machine
	gpurun string
	random *rand.Rand
	// ids are of every job that was queued, and names of those that must succeed in the end.
	ids, names []string
}

func (s *sweep) detach(name string) {
	var after []string
	for range min(s.random.IntN(3), len(s.names)) {
		after = append(after, pick(s.random, s.names...))
	}
	options := "--detach --grace 0.2 --name " + name + pick(s.random, "", " -m 6G", " -m auto")
	for _, earlier := range after {
		options += " --after " + earlier
	}
	r := s.m.Run(fmt.Sprintf("%s %s sh job %s %t %s", s.gpurun, options, name, s.random.IntN(5) == 0, strings.Join(after, " ")))
	// A job that it follows has failed already.
	if r.Code == 75 && len(after) > 0 {
		return
	}
	id := strings.TrimSpace(r.Exits(0).Stdout)
	s.ids = append(s.ids, id)
	switch s.random.IntN(10) {
	case 0:
		s.m.Run("gpurun cancel " + id)
		return
	case 1:
		s.kill(id)
	}
	s.names = append(s.names, name)
}

// kill kills a job's gpurun, if the job is still there.
func (s *sweep) kill(id string) {
	status := s.m.Status()
	for _, job := range slices.Concat(status.Jobs, status.Queue) {
		launcher := rig.Identify(job.PID)
		// The PID was the launcher's when it was identified, if it is still listed now.
		if job.ID == id && strings.Contains(s.m.Run("gpurun status --json").Stdout, id) {
			_ = launcher.Signal(syscall.SIGKILL)
		}
	}
}

// finish requeues failures until there are none, and returns how many that were.
func (s *sweep) finish() (requeued int) {
	// Each round gets at least one link of every chain further.
	for range 2*len(s.ids) + 1 {
		s.m.Run("gpurun await --all")
		again := strings.Fields(s.m.Run("gpurun requeue --failed").Stdout)
		if len(again) == 0 {
			break
		}
		s.ids = append(s.ids, again...)
		requeued += len(again)
	}
	return requeued
}

func (s *sweep) judge(t *tally) {
	type run struct {
		ID       string `json:"id"`
		ExitCode int    `json:"exit_code"`
		EndedBy  string `json:"ended_by"`
	}
	runs := rig.Decode[struct {
		Runs []run `json:"runs"`
	}](s.m.T, s.m.Run("gpurun history --json").Stdout).Runs
	ran := s.m.Read("ran")
	for _, id := range s.ids {
		times := strings.Count(ran, id)
		at := slices.IndexFunc(runs, func(r run) bool { return r.ID == id })
		skipped := at >= 0 && runs[at].EndedBy == "itself" && times == 0
		switch {
		case times > 1:
			t.ranTwice++
		case at < 0 || skipped:
			t.vanished++
		}
	}
	for _, name := range s.names {
		if !s.m.Exists("done." + name) {
			t.vanished++
		}
	}
}

// batch keeps each user's jobs within the history, and the waiters few.
const batch = 25

func soakDetached(m *rig.Machine, gpurun string, jobs int, seed uint64) *tally {
	m.Set(healthy)
	m.Write("job", sweepJob)
	m.Write("ran", "")
	m.Write("early", "")
	t := &tally{}
	for first := 0; first < jobs; first += users * batch {
		var running sync.WaitGroup
		for user := range users {
			s := sweep{m: m.AsNewUser(), gpurun: gpurun, random: rand.New(rand.NewPCG(seed, uint64(first+user)))}
			running.Go(func() {
				for n := first + user; n < min(jobs, first+users*batch); n += users {
					s.detach(fmt.Sprint("job", n))
				}
				requeued := s.finish()
				t.mu.Lock()
				defer t.mu.Unlock()
				t.queued += len(s.ids)
				t.requeued += requeued
				s.judge(t)
			})
		}
		running.Wait()
	}
	t.ranEarly = strings.Count(m.Read("early"), "\n")
	return t
}

func TestSoakOfDetachedJobs(t *testing.T) {
	got := soakDetached(rig.New(t, ""), "gpurun", *jobs/4, *seed)
	t.Log(got)
	if got.vanished+got.ranTwice+got.ranEarly > 0 || got.requeued == 0 {
		t.Error("a promise was broken, or nothing was requeued")
	}
}

func TestEachCounterOfDetachedJobsCanFire(t *testing.T) {
	for name, c := range map[string]struct {
		script  string
		counter func(*tally) int
	}{
		"vanished": {`printf '%08x\n' $$`, func(t *tally) int { return t.vanished }},
		"twice":    {`id=$(gpurun "$@") || exit; echo $id | tee -a ran`, func(t *tally) int { return t.ranTwice }},
		"early":    {`for word; do shift; [ "$word" = --after ] && word=--name; set -- "$@" "$word"; done; exec gpurun "$@"`, func(t *tally) int { return t.ranEarly }},
	} {
		t.Run(name, func(t *testing.T) {
			m := rig.New(t, "")
			m.Write("broken", "#!/bin/sh\n"+c.script)
			if got := soakDetached(m, "./broken", 10*users, *seed); c.counter(got) == 0 {
				t.Errorf("it did not fire: %s", got)
			}
		})
	}
}
