package spawn

// #include "spawn.h"
import "C"

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/wire"
)

const witnessPatience = 2 * time.Second

// A Witness tells a signal to the caller's process group from one to its PID, which
// siginfo cannot. It is a plain fork that stays in the group with all signals
// blocked, so it has one pending only in the first case. The kernel signals a
// group's newest member first, so that is settled before the caller hears of it.
//
// It holds no file but its socket, and ends when that closes. A nil Witness has
// seen nothing. Use it from one goroutine.
type Witness struct {
	helper    *Helper
	dismissed bool
}

// StartWitness returns nil if no process can be had.
func StartWitness() *Witness {
	children.Lock()
	defer children.Unlock()
	helper := adopt(C.gpurun_spawn_witness())
	if helper == nil {
		return nil
	}
	return &Witness{helper: helper}
}

// Saw reports whether s was sent to the group, and forgets that one sending.
func (w *Witness) Saw(s unix.Signal) bool {
	if w == nil || w.dismissed {
		return false
	}
	// A SIGSTOP to the group may have been undone for the caller alone. This discards
	// pending stop signals, so Saw cannot tell of those.
	w.helper.Signal(unix.SIGCONT)
	message := []byte{byte(s)}
	_ = unix.Send(w.helper.Socket, message, unix.MSG_NOSIGNAL|unix.MSG_DONTWAIT)

	deadline := time.Now().Add(witnessPatience)
	for time.Now().Before(deadline) {
		wire.Await(deadline, w.helper.Socket)
		n, _, err := unix.Recvfrom(w.helper.Socket, message, unix.MSG_DONTWAIT)
		if n == 1 {
			return message[0] != 0
		}
		if !errors.Is(err, unix.EAGAIN) {
			break
		}
	}
	// A late answer would pass for the next.
	w.Dismiss()
	return false
}

// Forget drops all that the witness has seen so far.
func (w *Witness) Forget() { w.Saw(0) }

// Dismiss ends the witness, and does not wait for that.
func (w *Witness) Dismiss() {
	if w == nil || w.dismissed {
		return
	}
	w.dismissed = true
	w.helper.Signal(unix.SIGKILL)
	_ = unix.Close(w.helper.Socket)
}

// Reap collects a dismissed witness.
func (w *Witness) Reap() {
	if w != nil {
		w.helper.Wait(time.Second)
	}
}
