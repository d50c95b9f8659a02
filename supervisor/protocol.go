package supervisor

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/spawn"
	"github.com/gpurun/gpurun/internal/sys/wire"
)

// The caller and the keeper talk in lines of JSON on a socket. The caller sends
// one launch, and then orders. The keeper sends news, of which Done is the last.
// End of file tells either that the other has died.

// terms are the parts of a Command that govern how the job ends.
type terms struct {
	Grace, KillTimeout, TimeLimit time.Duration
	WarmUp                        time.Duration
	WaitChildren                  bool
	Keep                          []string
	UnlessOpen, Device            string
	Deputy                        proc.ID
}

// launch is the first order. Descriptors come with it: the tripwire's two ends,
// then one for each true entry of Streams and for HasDir, then the files to hold.
type launch struct {
	Terms       terms
	Path        string
	Args, Env   []string
	Streams     [3]bool
	HasDir      bool
	State       spawn.State
	Foreground  bool // the job takes the terminal
	Caller      proc.ID
	CallerGroup int
}

type action int

const (
	actHold         action = iota // keep the descriptors that came along
	actSignalTop                  // pass Signal to the top process
	actSignalGroup                // pass Signal to the job's group
	actTerminate                  // ask the job to end, within Grace
	actKill                       // kill it now
	actDepute                     // Deputy takes the place of the Command's
	actSetLimit                   // Limit takes the place of the time limit
	actHurry                      // cut the clean-up short
	actAwake                      // the caller has heard that the job went on
	actLeaveSession               // make the job's group an orphan
)

// An order goes from the caller to the keeper.
type order struct {
	Action action        `json:",omitempty"`
	Signal unix.Signal   `json:",omitempty"`
	Grace  time.Duration `json:",omitempty"`
	Limit  time.Duration `json:",omitempty"`
	Deputy proc.ID       `json:",omitzero"`
	Launch *launch       `json:",omitempty"`
}

// news goes from the keeper to the caller. One field is set.
type news struct {
	Started   int              `json:",omitempty"` // the top process's PID
	Failed    string           `json:",omitempty"` // why there is none
	Terminal  unix.Signal      `json:",omitempty"` // the terminal sent this to the job's group
	GroupStop bool             `json:",omitempty"` // the next stop was sent to the whole group
	Stopped   unix.Signal      `json:",omitempty"`
	Resumed   bool             `json:",omitempty"` // asks for actAwake
	Event     *Event           `json:",omitempty"`
	Exited    *unix.WaitStatus `json:",omitempty"` // of the top process

	// These two let the caller go on where the keeper was, should that be killed.
	Deadline  *deadline `json:",omitempty"`
	Signalled []proc.ID `json:",omitempty"` // have had their SIGTERM

	Done *outcome `json:",omitempty"`
}

// A deadline says that the job is ending, and when it gets SIGKILL.
type deadline struct {
	Cause Cause
	Grace time.Duration
	At    proc.Instant
}

type outcome struct {
	Result
	HasStatus bool
	ExecErrno unix.Errno
}

// A recoder is wire.Escape or wire.Unescape. Every string of the job's or the
// user's goes through both, because it need not be UTF-8.
type recoder func(string) string

func (r recoder) all(list []string) []string {
	recoded := make([]string, len(list))
	for i, s := range list {
		recoded[i] = r(s)
	}
	return recoded
}

func (r recoder) launch(l launch) launch {
	l.Path, l.Args, l.Env = r(l.Path), r.all(l.Args), r.all(l.Env)
	l.Terms.Keep = r.all(l.Terms.Keep)
	l.Terms.UnlessOpen, l.Terms.Device = r(l.Terms.UnlessOpen), r(l.Terms.Device)
	return l
}

// news changes what n points to.
func (r recoder) news(n news) news {
	if n.Event != nil && n.Event.Names != nil {
		n.Event.Names = r.all(n.Event.Names)
	}
	if n.Done == nil {
		return n
	}
	for _, list := range [][]Process{n.Done.Leftovers, n.Done.Survivors, n.Done.Kept, n.Done.EndedHolders, n.Done.KilledHolders} {
		for i := range list {
			list[i].Name = r(list[i].Name)
		}
	}
	for i, file := range n.Done.SharedFiles {
		n.Done.SharedFiles[i].Path = r(file.Path)
	}
	return n
}

var (
	escape   = recoder(wire.Escape)
	unescape = recoder(wire.Unescape)
)
