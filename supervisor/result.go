package supervisor

import (
	"os"
	"syscall"
	"time"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/sig"
)

// A Process is a process of the job.
type Process struct {
	ID    ProcessID
	Name  string // the kernel's short name; untrusted text
	State string // the kernel's letter, such as "S" or "D"
}

func describe(s proc.Stat) Process { return Process{ID: s.ID, Name: s.Name, State: string(s.State)} }

// An EventKind is something that the user may want to be told.
type EventKind int

// The kinds of Event.
const (
	Suspended          EventKind = iota + 1 // the job has stopped, and the caller is about to
	Interrupted                             // a second Ctrl-C: one more kills the job
	TimeUp                                  // the time limit has passed
	EndingLeftover                          // processes outlived the top one, and are being ended
	KeeperLost                              // the keeper died, and the caller is ending the job
	Ending                                  // the job has started to end, for any reason; told once
	Signalled                               // a signal that ends programs came for the caller, or from the terminal
	AwaitingBackground                      // the script has ended by starting commands with &; see Command.WarmUp
	NoWorkBegan                             // none of those has opened a GPU in time, so they are leftovers
	LimitSet                                // see Job.SetTimeLimit
)

// An Event is news of a running job.
type Event struct {
	Kind EventKind
	// Count and Names go with EndingLeftover, AwaitingBackground and NoWorkBegan. Names
	// may be cut short.
	Count int
	Names []string
	// TimeLimit goes with LimitSet.
	TimeLimit time.Duration `json:",omitempty"`
	// Deadline goes with Ending. What is left of the job then gets SIGKILL.
	Deadline time.Time `json:"-"`
	// Signal goes with Signalled: SIGTERM, SIGINT, SIGHUP or SIGQUIT, unless the
	// process started with it ignored. The job has it too, and may well go on.
	Signal syscall.Signal `json:"-"`
}

// A Cause is why a job ended.
type Cause int

// The causes.
const (
	Finished   Cause = iota // by itself, or of a signal that was passed on
	Terminated              // SIGTERM, Terminate, the context, or the death of the keeper
	TimedOut                // the time limit
	Killed                  // the third Ctrl-C
)

// A Result is how a job ended, and what it left.
type Result struct {
	Status syscall.WaitStatus // of the top process; but see Command.WarmUp
	// Err says why there is no Status: the program could not be executed (an
	// *ExecError), or the top process would not die.
	Err   error `json:"-"`
	Cause Cause
	// Hurried means that Ctrl-C cut the clean-up short.
	Hurried bool

	Leftovers []Process // had to be ended, besides the top process
	Survivors []Process // still there after KillTimeout
	Kept      []Process // spared by Keep
	// EndedHolders are the Leftovers that had a GPU open.
	EndedHolders []Process
	// KilledHolders had a GPU open when the grace ran out, and got SIGKILL. The top
	// process may be among them. With no Grace, both lists cover only the first 64
	// processes to be killed.
	KilledHolders []Process
	// SharedFiles are still in /dev/shm, and were open or mapped when the job was ended.
	// Mappings are read of the first 64 processes. The largest file comes first.
	SharedFiles []SharedFile
	// Outrun means that processes were still coming and going after KillTimeout, so
	// some may be left that Survivors does not name.
	Outrun bool
	// Reaped are the PIDs of the last orphans to end, by themselves or not.
	Reaped []int
	// KeeperLost means that the keeper was killed. Reaped then lacks the orphans
	// that ended before it.
	KeeperLost bool
	// Doubtful are orphans that the caller adopted when the keeper was killed,
	// and left alone because they may descend from its own children.
	Doubtful []Process
}

// Exit ends the calling process as status says: with that exit code, or by that
// signal. A shell loop stops for a command that died of SIGINT, but not for one
// that exited 130.
func Exit(status syscall.WaitStatus) {
	if status.Signaled() {
		sig.Die(status.Signal())
		os.Exit(128 + int(status.Signal()))
	}
	os.Exit(status.ExitStatus())
}
