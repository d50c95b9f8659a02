// Package steer carries a change from `gpurun update` to a job's own gpurun, and the answer
// back. Only that gpurun knows its house rules, and whether the job has started.
//
// They meet at an abstract socket, which leaves no file behind and needs none to be
// written. Anyone may connect to one, so each side checks that the other has its user.
package steer

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/job"
)

const (
	// patience allows for a gpurun that is waiting for the driver.
	patience   = time.Minute
	maxMessage = 1 << 20
)

// A Call asks for a change.
type Call struct {
	Change job.Change
	// OnlyCheck asks whether it would be made.
	OnlyCheck bool
	// Only, unless it is empty, are those of a feeder's runs that it is for.
	Only []string
	// Deadline is when the caller gives up. A gpurun that was stopped must not act after it.
	Deadline time.Time
}

// An Answer comes once the change holds.
type Answer struct {
	// Change is as it was made, with a time limit that no longer Extends.
	Change job.Change
	// Refusal, unless it is empty, is why none was made.
	Refusal string
	// Started means that the job is running, so that only its time limit could change.
	// OutOfTime means that it has now used that up.
	Started, OutOfTime bool
	// Ended means that the job is being ended, or has been.
	Ended bool
	// Fed are the live runs that a feeder had queued before the change.
	Fed []string
}

// Refuse returns the answer for a change that cannot be made.
func Refuse(reason error) Answer { return Answer{Refusal: reason.Error()} }

// ErrNobody means that no gpurun of the caller's listens for a job, or does so any longer.
var ErrNobody = errors.New("its gpurun takes no updates")

func address(id string) *net.UnixAddr { return &net.UnixAddr{Net: "unix", Name: "@gpurun.job." + id} }

// Send makes a call to a job's gpurun, or to a sweep's feeder.
func Send(id string, call Call) (Answer, error) {
	conn, err := net.DialUnix("unix", nil, address(id))
	if errors.Is(err, unix.ECONNREFUSED) {
		return Answer{}, ErrNobody
	}
	if err != nil {
		return Answer{}, err
	}
	defer func() { _ = conn.Close() }()
	if !isOwn(conn) {
		return Answer{}, ErrNobody
	}
	call.Deadline = time.Now().Add(patience)
	_ = conn.SetDeadline(call.Deadline.Add(patience / 4))
	_ = json.NewEncoder(conn).Encode(call) // if that fails, so does the reading
	answer, err := receive[Answer](conn)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return Answer{}, errors.New("its gpurun does not answer")
	case err != nil:
		return Answer{}, ErrNobody
	}
	return answer, nil
}

func receive[T Call | Answer](conn *net.UnixConn) (message T, err error) {
	err = json.NewDecoder(io.LimitReader(conn, maxMessage)).Decode(&message)
	return message, err
}

func isOwn(conn *net.UnixConn) (own bool) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return false
	}
	_ = raw.Control(func(fd uintptr) {
		peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
		own = err == nil && int(peer.Uid) == os.Geteuid()
	})
	return own
}
