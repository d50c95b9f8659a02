// Package relay puts a pipe between a program and the file that gets its output.
//
// Given the file itself, `echo x >/dev/stderr` would open it anew and empty it, and a
// full disk would be the program's error. The copying is done by a process of its own,
// which lasts as long as the pipe has writers. The caller holds the reading end too, and
// replaces a relay that is killed. So either may die, and no writer notices.
package relay

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// These are for a file system that does not answer.
	syncPatience  = 2 * time.Second
	closePatience = 30 * time.Second
	// retryPause is between tries to replace a relay, while no process can be had.
	retryPause = 100 * time.Millisecond
)

// An Output is what became of all that was written to a Relay until it was closed.
type Output struct {
	// Tail is the last 64 KiB that came through the pipe, whatever became of the file.
	Tail string
	// Lost counts the bytes that the file refused, and Cause says why.
	Lost  int64
	Cause error
}

// A Relay appends to a file what is written to its pipe.
type Relay struct {
	// Pipe is the end for writing.
	Pipe *os.File

	reader int
	file   *os.File
	tail   *os.File      // in memory; the process writes it before each answer
	done   chan struct{} // closed once the pipe has ended, and its process is reaped

	mu      sync.Mutex
	current process
	asked   uint64
	waiting map[uint64]chan struct{} // by ticket
	output  Output
	// broken is the tail as it was when BreakLine last ended its line.
	broken string
}

// Start makes the pipe, and starts its process. The file must stay open.
func Start(file *os.File) (*Relay, error) {
	memory, err := unix.MemfdCreate("tail", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("making a file in memory: %w", err)
	}
	tail := os.NewFile(uintptr(memory), "tail")
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		_ = tail.Close()
		return nil, fmt.Errorf("making a pipe: %w", err)
	}
	// A writer that has changed its user may open /dev/stderr too. Others cannot reach it.
	_ = unix.Fchmod(ends[1], 0o622)
	r := &Relay{
		Pipe: os.NewFile(uintptr(ends[1]), "pipe"), reader: ends[0], file: file, tail: tail,
		done: make(chan struct{}), waiting: map[uint64]chan struct{}{},
	}
	first, err := startProcess(r.reader, file, tail)
	if err != nil {
		_ = r.Pipe.Close()
		_ = unix.Close(r.reader)
		_ = tail.Close()
		return nil, err
	}
	r.current = first
	go r.guard(first)
	return r, nil
}

// Sync returns once all that was written so far is in the file. What the caller then
// appends comes after it.
func (r *Relay) Sync() { r.await(r.ask(), syncPatience) }

// BreakLine ends the line that the writers have left open, as a progress bar does, so that
// the caller's own begins a line.
func (r *Relay) BreakLine() {
	r.mu.Lock()
	defer r.mu.Unlock()
	tail := r.readTail()
	if tail != r.broken && !strings.HasSuffix(tail, "\n") {
		_, _ = r.file.WriteString("\n")
		r.broken = tail
	}
}

// Close gives up the caller's end, and drains the pipe. Writers that remain are served
// on, even after the caller has exited.
func (r *Relay) Close() Output {
	_ = r.Pipe.Close()
	r.await(r.ask(), closePatience)
	if r.hasEnded() {
		r.await(r.done, syncPatience)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.output.Tail = r.readTail()
	return r.output
}

// readTail leaves the file open until the relay is collected: a replacement may need it.
func (r *Relay) readTail() string {
	content := make([]byte, min(size(r.tail), tailSize))
	n, _ := r.tail.ReadAt(content, 0)
	return string(content[:n])
}

func (r *Relay) ask() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.asked++
	answered := make(chan struct{})
	r.waiting[r.asked] = answered
	r.current.ask(r.asked)
	return answered
}

func (r *Relay) await(event <-chan struct{}, patience time.Duration) {
	select {
	case <-event:
	case <-r.done:
	case <-time.After(patience):
	}
}

// guard keeps a process on the pipe until that has ended.
func (r *Relay) guard(p process) {
	defer close(r.done)
	for {
		for a, ok := p.next(); ok; a, ok = p.next() {
			r.hear(a)
		}
		p.reap()
		if r.hasEnded() {
			r.closeReader()
			return
		}
		p = r.replace()
	}
}

func (r *Relay) hear(a answer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if a.Lost > 0 {
		r.output.Lost += a.Lost
		r.output.Cause = syscall.Errno(a.Cause)
	}
	for ticket, answered := range r.waiting {
		if ticket <= a.Ticket {
			close(answered)
			delete(r.waiting, ticket)
		}
	}
}

func (r *Relay) replace() process {
	for {
		// This also keeps one that dies at once from being restarted in a busy loop.
		time.Sleep(retryPause)
		p, err := startProcess(r.reader, r.file, r.tail)
		if err == nil {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.current = p
			p.ask(r.asked)
			return p
		}
	}
}

// hasEnded reports whether the pipe is empty, and has no writer.
func (r *Relay) hasEnded() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.reader < 0 {
		return true
	}
	events := []unix.PollFd{{Fd: int32(r.reader), Events: unix.POLLIN}}
	_, _ = unix.Poll(events, 0)
	return events[0].Revents == unix.POLLHUP
}

func (r *Relay) closeReader() {
	r.mu.Lock()
	defer r.mu.Unlock()
	_ = unix.Close(r.reader)
	r.reader = -1
}

func size(file *os.File) int64 {
	info, err := file.Stat()
	if err != nil {
		return 0
	}
	return info.Size()
}
