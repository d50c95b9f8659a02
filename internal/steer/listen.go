package steer

import (
	"encoding/json"
	"errors"
	"net"
	"sync"
	"time"
)

// strangerPause bounds what connections that fail can cost.
const strangerPause = 5 * time.Millisecond

// A Listener takes the calls for one job. Whatever the job is doing at the time answers
// them, so a change never lands in the middle of a step.
type Listener struct {
	socket *net.UnixListener // nil if it could not be had
	// Each token in pending is followed by a call, and that by its answer.
	pending chan struct{}
	calls   chan pendingCall
	closed  chan struct{}
	close   sync.Once
}

type pendingCall struct {
	Call
	answer chan Answer
}

// Deaf returns a listener that no call reaches.
func Deaf() *Listener {
	return &Listener{pending: make(chan struct{}), calls: make(chan pendingCall), closed: make(chan struct{})}
}

// Listen begins to take calls. A job that cannot have its socket runs all the same.
func Listen(id string) *Listener {
	l := Deaf()
	if socket, err := net.ListenUnix("unix", address(id)); err == nil {
		l.socket = socket
		go l.accept()
	}
	return l
}

// Pending gives a token for each call. Whoever takes one must then Serve.
func (l *Listener) Pending() <-chan struct{} { return l.pending }

// Serve answers the pending call.
func (l *Listener) Serve(answer func(Call) Answer) {
	call := <-l.calls
	call.answer <- answer(call.Call)
}

// Remind makes a call with no change after some time, for a job to look at itself again.
func (l *Listener) Remind(after time.Duration) {
	time.AfterFunc(after, func() { l.deliver(Call{}, nil) })
}

// Close answers all further calls with the job's end. It may be called twice.
func (l *Listener) Close() {
	l.close.Do(func() {
		close(l.closed)
		if l.socket != nil {
			_ = l.socket.Close()
		}
	})
}

func (l *Listener) accept() {
	for {
		conn, err := l.socket.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil || !l.converse(conn) {
			time.Sleep(strangerPause)
		}
	}
}

func (l *Listener) converse(conn *net.UnixConn) (heard bool) {
	defer func() { _ = conn.Close() }()
	if !isOwn(conn) {
		return false
	}
	_ = conn.SetDeadline(time.Now().Add(2 * patience))
	call, err := receive[Call](conn)
	left := time.Until(call.Deadline)
	if err != nil || left <= 0 {
		return false
	}
	_ = json.NewEncoder(conn).Encode(l.deliver(call, time.After(left)))
	return true
}

func (l *Listener) deliver(call Call, late <-chan time.Time) Answer {
	select {
	case l.pending <- struct{}{}:
	case <-l.closed:
		return Answer{Ended: true}
	case <-late:
		return Answer{Refusal: "its gpurun is busy; try again"}
	}
	answer := make(chan Answer, 1)
	l.calls <- pendingCall{Call: call, answer: answer}
	return <-answer
}
