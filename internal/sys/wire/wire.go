// Package wire carries typed messages between gpurun's processes, as lines of
// JSON on a Unix socket. It does not use package net, because its users wait for
// signals and messages in one poll, on one thread.
package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A Conn sends Out and receives In. One goroutine may send while another
// receives.
type Conn[Out, In any] struct {
	FD int
	// Files are the descriptors received so far, for the caller to take.
	Files []int

	buffered []byte
	scanned  int // so much of buffered has no newline
	chunk    [4096]byte
	prepared sync.Once
}

// Send writes m, along with some descriptors.
func (c *Conn[Out, In]) Send(m Out, files ...int) error { return c.send(m, 0, files) }

// Offer writes a short message, or drops it if the peer has stopped reading.
func (c *Conn[Out, In]) Offer(m Out) { _ = c.send(m, unix.MSG_DONTWAIT, nil) }

func (c *Conn[Out, In]) send(m Out, flags int, files []int) error {
	line, err := json.Marshal(m)
	if err != nil {
		return err
	}
	var rights []byte
	if len(files) > 0 {
		rights = unix.UnixRights(files...)
	}
	line = append(line, '\n')
	for len(line) > 0 {
		n, err := unix.SendmsgN(c.FD, line, rights, nil, flags|unix.MSG_NOSIGNAL)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			return err
		}
		// Half a line would spoil the next, so the rest is worth waiting for.
		line, rights, flags = line[n:], nil, 0
	}
	return nil
}

// Receive returns the next message. It gives io.EOF once the peer has gone,
// and os.ErrDeadlineExceeded at the deadline, unless that is zero.
func (c *Conn[Out, In]) Receive(deadline time.Time) (In, error) {
	for {
		m, ok, err := c.Next()
		if ok || err != nil {
			return m, err
		}
		if !deadline.IsZero() && !time.Now().Before(deadline) {
			return m, os.ErrDeadlineExceeded
		}
		c.Prepare()
		Await(deadline, c.FD)
	}
}

// Prepare has encoding/json study the types, which takes far longer than a message
// does. Receive calls it before its first wait, when that costs nothing.
func (c *Conn[Out, In]) Prepare() {
	c.prepared.Do(func() {
		_, _ = json.Marshal(new(Out))
		_, _ = json.Marshal(new(In))
	})
}

// Next returns a message if a whole one has arrived. It never waits.
func (c *Conn[Out, In]) Next() (m In, ok bool, err error) {
	for {
		line, whole := c.takeLine()
		if whole {
			err = json.Unmarshal(line, &m)
			return m, err == nil, err
		}
		more, err := c.read()
		if !more {
			return m, false, err
		}
	}
}

func (c *Conn[Out, In]) takeLine() (line []byte, whole bool) {
	newline := bytes.IndexByte(c.buffered[c.scanned:], '\n')
	if newline < 0 {
		c.scanned = len(c.buffered)
		return nil, false
	}
	end := c.scanned + newline
	line = c.buffered[:end]
	c.buffered, c.scanned = c.buffered[end+1:], 0
	return line, true
}

// read takes what has arrived, and reports whether to try again at once.
func (c *Conn[Out, In]) read() (more bool, err error) {
	var control [64]byte // room for 12 descriptors
	n, controlSize, _, _, err := unix.Recvmsg(c.FD, c.chunk[:], control[:], unix.MSG_DONTWAIT|unix.MSG_CMSG_CLOEXEC)
	switch {
	case errors.Is(err, unix.EAGAIN):
		return false, nil
	case errors.Is(err, unix.EINTR):
		return true, nil
	case err != nil || n == 0:
		return false, io.EOF
	}
	c.buffered = append(c.buffered, c.chunk[:n]...)
	headers, _ := unix.ParseSocketControlMessage(control[:controlSize])
	for i := range headers {
		files, _ := unix.ParseUnixRights(&headers[i])
		c.Files = append(c.Files, files...)
	}
	return true, nil
}

// Await sleeps until one of fds is readable, a signal handler runs, or the
// deadline passes. A zero deadline is none, and a negative fd is skipped.
func Await(deadline time.Time, fds ...int) {
	polled := make([]unix.PollFd, len(fds))
	for i, fd := range fds {
		polled[i] = unix.PollFd{Fd: int32(fd), Events: unix.POLLIN}
	}
	var timeout *unix.Timespec
	if !deadline.IsZero() {
		left := unix.NsecToTimespec(max(0, int64(time.Until(deadline))))
		timeout = &left
	}
	_, _ = unix.Ppoll(polled, timeout, nil)
}
