package status

import (
	"cmp"
	"maps"
	"slices"

	"github.com/gpurun/gpurun/internal/holding"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// Metrics returns the status in Prometheus's text format. What is unknown has no sample.
func (s Status) Metrics() string {
	var e exposition
	e.single("gpurun_state_readable", "Whether the jobs and the queue could be read.", int64(count(!s.StateUnreadable)))
	e.single("gpurun_policy_mistakes", "Warnings about the policy file.", int64(len(s.PolicyWarnings)))
	e.single("gpurun_policy_broken", "Whether the whole policy file fails to bind new jobs.", int64(count(s.policyBroken)))
	s.writeGPUs(&e)
	s.writeUsers(&e)
	if !s.StateUnreadable {
		s.writeQueue(&e)
		s.writeLeftovers(&e)
	}
	return e.String()
}

func (s Status) writeQueue(e *exposition) {
	blocked := without(s.Queue, func(j QueuedJob) bool { return j.Held != nil || j.Suspended || j.Preemptible })
	e.single("gpurun_queue_length", "Queued jobs.", int64(s.queued()))
	e.single("gpurun_queue_waiting_for_gpu", "Queued ordinary jobs that lack only a GPU.", int64(len(blocked)))
	e.single("gpurun_queue_oldest_wait_seconds", "How long the oldest queued job has waited.", int64(s.oldestWait(s.at).Seconds()))
}

func (s Status) writeLeftovers(e *exposition) {
	var bytes int64
	for _, h := range s.holders {
		if h.State == holding.Leftover {
			bytes += h.Bytes()
		}
	}
	e.single("gpurun_leftover_processes", "Processes that remain of jobs whose supervisors all died.", int64(len(s.Leftovers)))
	e.single("gpurun_leftover_memory_bytes", "GPU memory that the driver lists for those processes.", bytes)
}

func (s Status) writeGPUs(e *exposition) {
	each := func(name, help string, value func(GPU) *int64) {
		e.family(name, help)
		for _, g := range s.GPUs {
			if v := value(g); v != nil {
				e.sample(name, *v, label{"gpu", g.Label}, label{"uuid", g.UUID})
			}
		}
	}
	each("gpurun_gpu_ownerless_memory_bytes", "Memory in use that no live process is listed for.", func(g GPU) *int64 { return g.Ownerless })
	if s.StateUnreadable {
		return
	}
	each("gpurun_gpu_available_memory_bytes", "Memory that is neither used nor reserved.", func(g GPU) *int64 { return g.Available })
	each("gpurun_gpu_idle_memory_bytes", "Memory of processes that do no work.", s.idleMemory)
	each("gpurun_gpu_idle", "Whether the GPU is held, and nothing on it does any work.", s.heldIdle)
	each("gpurun_gpu_failing", "Whether the GPU is marked as failing for all users.", func(g GPU) *int64 { return g.countMarks(true) })
	each("gpurun_gpu_failing_users", "Otherwise, the users for whom it is.", func(g GPU) *int64 { return g.countMarks(false) })
	each("gpurun_gpu_lent", "Whether a preemptible job has the GPU.", func(g GPU) *int64 { return new(int64(count(g.Lent))) })
}

// idleMemory goes by a job's own watch. Of a process outside any job, only the card's
// utilisation at this moment is known.
func (s Status) idleMemory(g GPU) *int64 {
	if g.Utilization == nil || !g.source.Listed {
		return nil
	}
	var sum int64
	for _, p := range g.Processes {
		idle := *g.Utilization == 0
		if i := slices.IndexFunc(s.Jobs, func(j RunningJob) bool { return j.ID == text.OrEmpty(p.JobID) }); i >= 0 {
			idle = s.Jobs[i].Idle != nil || s.Jobs[i].Suspended
		}
		if idle && !p.Resident && p.State != holding.Dead {
			sum += p.bytes()
		}
	}
	return &sum
}

func (s Status) heldIdle(g GPU) *int64 {
	if g.Utilization == nil {
		return nil
	}
	held := len(s.usersOn(g)) > 0 || valueOf(g.Ownerless) > 0
	mayWork := slices.ContainsFunc(s.jobsOn(g), func(j RunningJob) bool { return j.Idle == nil && !j.Suspended })
	return new(int64(count(held && !mayWork && *g.Utilization == 0)))
}

// A userTotal is one user's part of the machine.
type userTotal struct {
	gpus, used, outsideGPUs              int64
	reservedGPUs, reserved, borrowedGPUs int64
	running, queued                      int64
	restarts, borrowedSeconds            int64
}

func (s Status) writeUsers(e *exposition) {
	totals := s.userTotals()
	each := func(name, help string, value func(userTotal) int64) {
		e.family(name, help)
		for _, user := range slices.Sorted(maps.Keys(totals)) {
			e.sample(name, value(*totals[user]), label{"user", user})
		}
	}
	each("gpurun_user_gpus", "GPUs on which the user has a process or a job.", func(t userTotal) int64 { return t.gpus })
	if s.processesAreSized() {
		each("gpurun_user_memory_used_bytes", "GPU memory that the user's processes hold.", func(t userTotal) int64 { return t.used })
	}
	if s.StateUnreadable {
		return
	}
	if !s.ForeignPIDs {
		each("gpurun_user_outside_gpus", "GPUs on which the user has a process of no gpurun job.", func(t userTotal) int64 { return t.outsideGPUs })
	}
	each("gpurun_user_reserved_gpus", "GPUs that the user's ordinary jobs have claimed.", func(t userTotal) int64 { return t.reservedGPUs })
	each("gpurun_user_borrowed_gpus", "GPUs that the user's preemptible jobs have claimed.", func(t userTotal) int64 { return t.borrowedGPUs })
	each("gpurun_user_memory_reserved_bytes", "GPU memory that the user's jobs have reserved.", func(t userTotal) int64 { return t.reserved })
	each("gpurun_user_running_jobs", "The user's running jobs.", func(t userTotal) int64 { return t.running })
	each("gpurun_user_queued_jobs", "The user's queued jobs.", func(t userTotal) int64 { return t.queued })
	each("gpurun_user_restarts", "Restarts so far of the user's running and queued jobs.", func(t userTotal) int64 { return t.restarts })
	each("gpurun_user_borrowed_seconds", "Running time so far of the preemptible ones.", func(t userTotal) int64 { return t.borrowedSeconds })
}

// processesAreSized is false where a sum of the processes' memory would mean nothing.
func (s Status) processesAreSized() bool {
	unsized := func(p Process) bool { return p.Used == nil && p.State == holding.Running }
	return !slices.ContainsFunc(s.GPUs, func(g GPU) bool { return slices.ContainsFunc(g.Processes, unsized) })
}

type userTotals map[string]*userTotal

func (u userTotals) of(user string) *userTotal {
	u[user] = cmp.Or(u[user], &userTotal{})
	return u[user]
}

func (s Status) userTotals() userTotals {
	totals := userTotals{}
	for _, g := range s.GPUs {
		for _, use := range s.usersOn(g) {
			t := totals.of(use.name)
			t.gpus++
			t.used += use.used
			t.outsideGPUs += int64(count(s.worksOutside(use.name, g)))
			t.addClaims(g, lists.Filter(s.jobsOn(g), func(j RunningJob) bool { return j.User == use.name }))
		}
	}
	for _, j := range s.Jobs {
		totals.of(j.User).running++
		totals.of(j.User).addBorrowing(j.Job)
	}
	for _, j := range s.Queue {
		totals.of(j.User).queued++
		totals.of(j.User).addBorrowing(j.Job)
	}
	return totals
}

// worksOutside reports whether a user has a process on g that is no job's. Beside a
// job in a container, whose processes are not known here, that cannot be told.
func (s Status) worksOutside(user string, g GPU) bool {
	outside := func(p Process) bool {
		return text.OrEmpty(p.User) == user && p.JobID == nil && !p.Resident && p.State != holding.Dead
	}
	contained := func(j RunningJob) bool { return j.User == user && j.PID == nil }
	return slices.ContainsFunc(g.Processes, outside) && !slices.ContainsFunc(s.jobsOn(g), contained)
}

// addClaims counts a user's jobs on one GPU. A nested job lives within its parent's claim.
func (t *userTotal) addClaims(g GPU, jobs []RunningJob) {
	outermost := without(jobs, func(j RunningJob) bool {
		return slices.ContainsFunc(jobs, func(parent RunningJob) bool { return parent.ID == j.within })
	})
	t.reservedGPUs += int64(count(slices.ContainsFunc(outermost, func(j RunningJob) bool { return !j.Preemptible })))
	t.borrowedGPUs += int64(count(slices.ContainsFunc(outermost, func(j RunningJob) bool { return j.Preemptible })))
	for _, j := range outermost {
		t.reserved += j.reservedOn(g)
	}
}

func (t *userTotal) addBorrowing(j Job) {
	t.restarts += int64(j.Restarts)
	t.borrowedSeconds += j.Borrowed
}
