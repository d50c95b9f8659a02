package container

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/supervisor"
)

const (
	roundPause = 25 * time.Millisecond
	// enginePause is between two questions to the engine.
	enginePause = 100 * time.Millisecond
	// leastTimeout is what the engine gets to stop and remove a container.
	leastTimeout = 5 * time.Second
)

// An Ending ends a container: first its processes, as any job's, and then by its ID.
type Ending struct {
	// Deadline is when the grace ends, and Holders are as from Listed.
	// Both are asked often, and may change.
	Deadline func() time.Time
	Holders  func() []int
	// Clients lists the processes that may yet start the container, or wait for it.
	Clients func() []proc.Stat
	// Timeout is from the deadline until the container is given up on.
	Timeout time.Duration
}

// Listed returns the PIDs that the driver lists. Another user's open files are hidden,
// so nothing else tells a trainer from its helpers.
func Listed(s placement.Snapshot) (pids []int) {
	if s.ForeignPIDs {
		return nil
	}
	for _, g := range s.GPUs {
		for _, p := range g.Processes {
			pids = append(pids, p.PID)
		}
	}
	return pids
}

// Ended is what came of an Ending.
type Ended struct {
	// Killed held a GPU when the grace ran out.
	Killed, Survivors []supervisor.Process
	// Doubt says why the container is not known to have stopped.
	Doubt string
}

// Run returns once c has stopped and its clients have gone, or at the timeout.
func (e Ending) Run(c *Container) (ended Ended) {
	began := time.Now()
	var asked, toldClients, sawCreated, stoppedAtRest bool
	for {
		// In this order, no client is left to change what the engine says.
		clients := e.Clients()
		state, err := c.look()
		switch {
		case state == running && !asked:
			asked, ended.Killed = true, e.ask(c)
			began = time.Now()
			continue
		case state == running:
			stoppedAtRest = false
			signalAll(c.Processes(), unix.SIGKILL)
			_, err = c.Engine.ask("stop", "-t", "0", c.ID)
		case len(clients) > 0:
			// Once the container has run, its client has the last output and the status.
			if !c.Ran && !toldClients {
				toldClients = true
				signalAll(clients, unix.SIGTERM, unix.SIGCONT)
			}
		case state == created && !sawCreated: // a daemon may still be starting it
			sawCreated = true
		case state == exited && err != nil: // it is listed, and the engine has not said how it is
		case state != absent && c.Restarts && !stoppedAtRest: // it may be between two starts
			stoppedAtRest = true
			_, _ = c.Engine.ask("stop", "-t", "0", c.ID)
		case state != absent && c.Remove:
			_, _ = c.Engine.ask("rm", "--volumes", c.ID)
		default:
			return ended.last(*c, state, err)
		}
		if min(time.Since(began), time.Since(e.Deadline())) > max(e.Timeout, leastTimeout) {
			return ended.last(*c, state, err)
		}
		time.Sleep(enginePause)
	}
}

func signalAll(processes []proc.Stat, signals ...unix.Signal) {
	for _, p := range processes {
		_ = p.Signal(signals...)
	}
}

// last adds what remains.
func (ended Ended) last(c Container, s state, err error) Ended {
	for _, p := range c.Processes() {
		ended.Survivors = append(ended.Survivors, supervisor.Process{ID: p.ID, Name: p.Name, State: string(p.State)})
	}
	seenToEnd := c.Top.PID != 0 && len(ended.Survivors) == 0 && s != running
	switch {
	case seenToEnd:
	case err != nil:
		ended.Doubt = err.Error()
	case s == running:
		ended.Doubt = c.Engine.Name() + " has not stopped it"
	}
	return ended
}

// ask spends the grace, and returns the GPU holders that outlast it.
func (e Ending) ask(c *Container) (holders []supervisor.Process) {
	if c.Top.PID == 0 {
		e.askUnseen(c)
		return nil
	}
	shutdown := supervisor.Shutdown{Top: c.Top, Device: cleanup.DevicePath, Began: time.Now(), Send: c.signal}
	for time.Now().Before(e.Deadline()) {
		began, processes := time.Now(), c.Processes()
		if len(processes) == 0 {
			return e.ifTimeIsUp(holders)
		}
		shutdown.Deadline, shutdown.Holders = e.Deadline(), e.Holders()
		holders = shutdown.Round(processes)
		time.Sleep(min(max(roundPause, time.Since(began)), time.Until(e.Deadline())))
	}
	return holders
}

// ifTimeIsUp is for a container below the keeper, which may kill it a moment before we do.
func (e Ending) ifTimeIsUp(holders []supervisor.Process) []supervisor.Process {
	if time.Until(e.Deadline()) > roundPause {
		return nil
	}
	return holders
}

// askUnseen can reach only the first process.
func (e Ending) askUnseen(c *Container) {
	_, _ = c.Engine.ask("kill", "--signal", "TERM", c.ID)
	for time.Now().Before(e.Deadline()) {
		time.Sleep(min(4*enginePause, time.Until(e.Deadline())))
		if state, err := c.look(); state != running && err == nil {
			return
		}
	}
}

// signal goes through the engine for a process of another user's, as under Docker's daemon.
func (c *Container) signal(to proc.ID, s syscall.Signal) {
	if !errors.Is(to.Signal(s), unix.EPERM) {
		return
	}
	name := strings.TrimPrefix(unix.SignalName(s), "SIG")
	if to == c.Top {
		_, _ = c.Engine.ask("kill", "--signal", name, c.ID)
		return
	}
	number, ownsNamespace := proc.NumberBeside(to.PID, c.Top.PID), proc.NumberBeside(c.Top.PID, c.Top.PID) == 1
	for _, command := range killCommands(name, number, to.Start, ownsNamespace) {
		if number <= 0 || !to.Alive() {
			return
		}
		if _, err := c.Engine.ask(append([]string{"exec", "--user", "0", c.ID}, command...)...); err == nil {
			return
		}
	}
}

// killCommands are the ways to signal a process from inside, to be tried in turn: an image
// may lack either a shell or the program. An exec takes long, and in a PID namespace that
// is shared the number may be a stranger's by then. There its start time must match.
func killCommands(signal string, number int, start uint64, ownsNamespace bool) [][]string {
	kill := fmt.Sprintf("kill -%s %d", signal, number)
	if ownsNamespace {
		return [][]string{{"sh", "-c", kill}, strings.Fields(kill)}
	}
	isSame := fmt.Sprintf(`read -r stat </proc/%d/stat && set -- ${stat##*) } && [ "${20}" = %d ]`, number, start)
	return [][]string{{"sh", "-c", isSame + " && " + kill}}
}
