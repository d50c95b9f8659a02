// Package supervisor runs a command so that it behaves as it would bare, and so
// that none of its processes outlives it. It needs no privilege and no cgroup.
//
// The job is every descendant of the command, whatever group or session it
// moves to. It runs below a keeper, a second copy of the calling program:
//
//	caller ── keeper ── job
//
// Both are subreapers, and whichever outlives the other ends the job. The
// program's main must therefore begin by calling [RunKeeper].
//
// The package is for wrappers. From [Job.Start] until [Job.Wait] returns it
// handles the process's signals, passes them on to the job, and reaps every
// child. So run one job at a time, and start no other process meanwhile. Signal
// 40 is left to the caller, and so is any signal that its runtime raises itself.
package supervisor

// A map for readers:
//
//	job.go, launch.go, protocol.go   the API, and what goes to the keeper
//	caller.go, signals.go            the caller's loop: signals become orders
//	jobcontrol.go, foreground.go     stops, and who has the terminal
//	keeper.go, tree.go               the keeper's loop: run, grace, kill
//	script.go, background.go         a script that ends by starting commands with &
//	staggered.go                     those of them that end before it
//	deliver.go, stops.go             how it passes signals on, and reports stops
//	grace.go, shutdown.go, role.go   who gets SIGTERM when
//	services.go, deputy.go           what a container changes about that
//	kill.go                          SIGKILL, until no child is left
//	takeover.go                      the caller runs the tree if the keeper dies
//
// A signal for the job goes by number only to an unreaped child, or to a group whose
// number cannot have been reused. All others go through process.ID, to descendants.

import (
	"os"
	"syscall"
	"time"

	"github.com/gpurun/gpurun/supervisor/process"
)

// ProcessID names one process for good.
type ProcessID = process.ID

// A Command is a program to run, and the terms on which it ends.
type Command struct {
	Path string   // from LookPath
	Args []string // including the program's name
	Env  []string // the whole environment

	// Dir is the job's working directory, from which a relative Path starts too. If
	// it is empty, the job has the directory that the caller had at New.
	Dir string
	// Stdin, Stdout and Stderr replace the caller's own, unless they are nil. They
	// are files, so that nothing stands between the job and its output; os.Pipe
	// serves to capture it. The caller may close them once Start has returned.
	Stdin, Stdout, Stderr *os.File

	// Grace is the time from asking the job to end until SIGKILL.
	Grace time.Duration
	// KillTimeout is how long killed processes may take to die. It is at least
	// a second.
	KillTimeout time.Duration
	// TimeLimit, if not zero, ends the job after that long.
	TimeLimit time.Duration
	// WaitChildren makes the job last until its last process ends.
	WaitChildren bool
	// WarmUp, if not zero, is for a script that succeeds, and whose last act was to start
	// commands with &. They have this long to open a Device, and the job lasts until
	// those that do have ended. Its status is that of the first to fail.
	WarmUp time.Duration
	// NoForceQuit stops three presses of Ctrl-C from killing the job.
	NoForceQuit bool
	// Withhold are signals that stay with the calling program, and do not reach the job.
	Withhold []syscall.Signal
	// Device is text in the path of a GPU's device file, such as "/dev/nvidia". A
	// process that has such a file open is a GPU holder: when the job is asked to
	// end, it is told first and its helpers wait for it. If Device is empty,
	// UnlessOpen stands in.
	Device string

	// Deputy, if set, gets SIGTERM in the job's place, and is trusted to end work that
	// the job has handed to a daemon; see Shutdown. Once it has died, the job is asked
	// as usual. SIGKILL comes after the grace either way.
	Deputy ProcessID

	// Keep names leftover daemons to spare, along with their descendants.
	Keep []string
	// UnlessOpen cancels Keep for a daemon if it or a descendant has a file
	// open whose path contains this text.
	UnlessOpen string

	// Marker is an entry of Env, NAME=value, that no other process has. If the
	// keeper is killed and the caller has children of its own, it helps to tell
	// the job's orphans from theirs.
	Marker string
	// Hold stays open in the keeper until the job is gone, so that a lock on it
	// outlasts the caller.
	Hold *os.File
	// Notify, if set, hears of events from within Wait. It must not block.
	Notify func(Event)
}
