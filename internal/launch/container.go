package launch

import (
	"context"
	"errors"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/gpurun/gpurun/internal/container"
	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/monitor"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/supervisor"
	"github.com/gpurun/gpurun/supervisor/process"
)

// A containerJob is a Job whose command starts a container. That gets the job's GPUs,
// its processes count as the job's, and the job lasts until it has stopped.
type containerJob struct {
	Job
	containerCommand
	as  container.Job
	log *ui.Log

	// Start sets these.
	command supervisor.Command
	minder  *container.Minder
	// unseen means that Wait could not tell what became of the container's processes.
	unseen bool
}

// contain returns the job as it is, unless its command starts a container.
func (l Launcher) contain(job Job, r Request, g machine.Grant) Job {
	command, found := findContainer(r.Command)
	if !found {
		return job
	}
	l.makeWay(command, r)
	return &containerJob{Job: job, containerCommand: command, log: l.Log, as: container.Job{
		ID: r.ID, Attempt: r.ID + "-" + strconv.FormatInt(l.Now().UnixNano(), 36),
		Cards:     container.Cards{GPUs: g.GPUs, ByIndex: r.naming() == machine.ByIndex},
		Variables: l.variablesToPass(r, g),
	}}
}

// makeWay moves aside what an earlier attempt has left under the command's names.
func (l Launcher) makeWay(c containerCommand, r Request) {
	name, err := c.run.FreeName(c.engine, r.ID, r.RequeueOf)
	if r.isRestart() || r.RequeueOf != "" {
		err = errors.Join(err, c.run.FreeIDFile())
	}
	if err != nil {
		l.Log.Warn("container", "what the earlier attempt left could not be renamed: "+err.Error())
	} else if name != "" {
		l.Log.Info("container", "the earlier attempt's container is now named "+name)
	}
}

// Start runs the command with the options that make the container the job's.
func (j *containerJob) Start(c supervisor.Command) (err error) {
	self, _ := proc.ReadStat(os.Getpid())
	terms := container.Terms{Grace: c.Grace, Timeout: c.KillTimeout, Supervisors: []process.ID{self.ID, j.Keeper()}}
	j.minder, c.Deputy, err = container.StartMinder(j.run.Container(j.engine, j.as), terms, c.Hold)
	if err != nil {
		return err
	}
	c.Args = slices.Concat(j.wrappers, j.run.Words(j.engine, j.as))
	c.Env = withDefaults(j.run.CardVariables(j.as.Cards), c.Env)
	notify := c.Notify
	c.Notify = func(e supervisor.Event) {
		if e.Kind == supervisor.Ending {
			j.minder.EndBy(e.Deadline)
		}
		notify(e)
	}
	j.command = c
	j.log.Debug("container", "running "+text.Quote(c.Args...), ui.Field("command", c.Args))
	err = j.Job.Start(c)
	go j.minder.Follow(container.Events{Replaced: j.Depute, Unseen: j.warnUnseen})
	if err != nil {
		j.minder.EndBy(time.Now())
	}
	return err
}

// Processes adds the container's, which need not descend from the keeper.
func (j *containerJob) Processes() []process.ID {
	ids := j.Job.Processes()
	known := map[process.ID]bool{}
	for _, id := range ids {
		known[id] = true
	}
	for _, p := range j.minder.Container().Processes() {
		if !known[p.ID] {
			ids = append(ids, p.ID)
		}
	}
	return ids
}

// TerminateWithin also passes on a nearer deadline, of which there is no event.
func (j *containerJob) TerminateWithin(grace time.Duration) {
	if j.minder.Ending() {
		j.minder.EndBy(time.Now().Add(grace))
	}
	j.Job.TerminateWithin(grace)
}

// Wait waits for the client, and then for the container.
func (j *containerJob) Wait() supervisor.Result {
	result := j.Job.Wait()
	if !j.minder.Ending() {
		if c := j.minder.Container(); c.Top.Alive() {
			j.log.Info("container", "ending "+c.String()+", which has outlived its client")
		}
		j.command.Notify(supervisor.Event{Kind: supervisor.Ending, Deadline: time.Now().Add(j.command.Grace)})
	}
	if result.Cause == supervisor.Killed || result.Hurried {
		j.minder.EndBy(time.Now())
	}
	ended := j.minder.Wait()
	result.KilledHolders = union(result.KilledHolders, ended.Killed)
	result.Survivors = union(result.Survivors, ended.Survivors)
	j.explain(result, ended.Doubt)
	return result
}

func union(a, b []supervisor.Process) []supervisor.Process {
	for _, p := range b {
		if !slices.ContainsFunc(a, func(known supervisor.Process) bool { return known.ID == p.ID }) {
			a = append(a, p)
		}
	}
	return a
}

// explain says what went wrong between gpurun and the engine, if anything did.
func (j *containerJob) explain(result supervisor.Result, doubt string) {
	c, code := j.minder.Container(), report.Code(result.Status)
	// podman takes a device that it cannot find for a command that it cannot run.
	mayLackDevice := code == 126 && j.engine.Podman
	isEnginesFailure := code == 125 || mayLackDevice
	switch {
	case !c.Ran && isEnginesFailure:
		if lack, ok := errors.AsType[container.Refusal](j.run.CheckToolkit(j.engine, placement.UUIDs(j.as.Cards.GPUs))); ok {
			j.log.Warn("container", j.engine.Name()+" may have failed because "+lack.Error())
			j.log.Hint(lack.Hint)
		}
	case doubt != "":
		j.unseen = true
		j.log.Warn("container", "the job's "+c.String()+" may still be running: "+doubt)
		j.log.Hint("look for it with '" + j.engine.Name() + " ps --filter label=" + c.Label + "'")
	case c.Ran && c.Top.PID == 0:
		j.unseen = true
	}
}

func (j *containerJob) warnUnseen(c container.Container) {
	j.log.Warn("container", "the processes of "+c.String()+" cannot be seen from here, so no limit on memory or idleness applies, and only its PID 1 can be asked to end")
}

// leftUnseenWork reports whether processes that gpurun could not see may be the job's.
func leftUnseenWork(job Job) bool {
	j, isContainer := job.(*containerJob)
	return isContainer && j.unseen
}

// withContainer has the monitor wait for the job's container, if it has one, and record it.
func withContainer(job Job, c monitor.Config) monitor.Config {
	j, isContainer := job.(*containerJob)
	if !isContainer {
		return c
	}
	record := c.Record
	c.Record = func(p machine.Progress) {
		if found := j.minder.Container(); found.Top.PID != 0 {
			p.Container = found.Handle()
		}
		record(p)
	}
	c.Ready, c.Machine = j.minder.Running(), listingMachine{c.Machine, j.minder}
	return c
}

// A listingMachine tells the minder whom each sample lists.
type listingMachine struct {
	monitor.Machine
	minder *container.Minder
}

func (m listingMachine) Sample(ctx context.Context, uuids []string) (placement.Snapshot, error) {
	s, err := m.Machine.Sample(ctx, uuids)
	if err == nil {
		m.minder.SetHolders(container.Listed(s))
	}
	return s, err
}
