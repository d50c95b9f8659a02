package supervisor

import (
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/spawn"
	"github.com/gpurun/gpurun/internal/sys/wire"
)

// terms are the parts of a Command that govern how the job ends.
type terms struct {
	Grace, KillTimeout, TimeLimit time.Duration
	WaitChildren                  bool
	Keep                          []string
	UnlessOpen, Device            string
}

// launch is the first order. The tripwire's two ends come with it.
type launch struct {
	Terms           terms
	Path, Args, Env words
	State           spawn.State
	Foreground      bool
	Caller          proc.ID
	CallerGroup     int
}

// words are strings that each end in NUL. JSON would spoil a plain string that
// is not UTF-8.
type words []byte

func pack(list ...string) words {
	var w words
	for _, s := range list {
		w = append(append(w, s...), 0)
	}
	return w
}

func (w words) unpack() []string {
	list := strings.Split(string(w), "\x00")
	return list[:len(list)-1]
}

type action int

const (
	actHold            action = iota // keep the descriptors that came along
	actSignalTop                     // pass Signal to the top process
	actSignalGroup                   // pass Signal to the job's group
	actTerminate                     // ask the job to end
	actTerminateWithin               // the same, with no more than Grace
	actKill                          // kill it now
	actHurry                         // cut the clean-up short
	actAwake                         // the caller has heard that the job went on
	actLeaveSession                  // make the job's group an orphan
)

// An order goes from the caller to the keeper.
type order struct {
	Action action        `json:",omitempty"`
	Signal unix.Signal   `json:",omitempty"`
	Grace  time.Duration `json:",omitempty"`
	Launch *launch       `json:",omitempty"`
}

// news goes from the keeper to the caller. One field is set.
type news struct {
	Started  int         `json:",omitempty"` // the top process's PID
	Failed   string      `json:",omitempty"`
	Terminal unix.Signal `json:",omitempty"` // the terminal sent this to the job's group
	Stopped  unix.Signal `json:",omitempty"`
	// GroupStop means that the next stop was sent to the whole group.
	GroupStop bool `json:",omitempty"`
	// Resumed asks for actAwake.
	Resumed bool             `json:",omitempty"`
	Exited  *unix.WaitStatus `json:",omitempty"`
	Ending  *ending          `json:",omitempty"`
	Event   *Event           `json:",omitempty"`
	Done    *outcome         `json:",omitempty"`
}

// ending lets the caller keep the same deadline, should it have to take over.
type ending struct {
	Cause  Cause
	KillIn time.Duration
}

type outcome struct {
	Result
	HasStatus bool
	ExecErrno unix.Errno
}

// warmUp has encoding/json study the messages while there is time to spare.
func warmUp() {
	wire.Rehearse(order{Launch: &launch{}})
	wire.Rehearse(news{Ending: &ending{}, Done: &outcome{}})
}
