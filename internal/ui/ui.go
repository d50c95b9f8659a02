// Package ui writes gpurun's messages to stderr, as text or as JSON lines.
package ui

import (
	"errors"
	"os"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/sig"
	"github.com/gpurun/gpurun/internal/ui/text"
)

const (
	// linePatience is how long a message may hold up its sender. A pager that has
	// stopped reading must not stop the supervision.
	linePatience  = 200 * time.Millisecond
	flushPatience = 5 * time.Second

	eraseLine = "\r\x1b[K"
)

// A Log is safe for concurrent use. Its zero value writes text.
type Log struct {
	Quiet, Verbose, JSON bool
	// Job is added to each JSON line.
	Job string

	mu      sync.Mutex
	live    bool          // an unfinished line is on the terminal
	written chan struct{} // closed once all so far is out
}

// Debug is shown with Verbose. In each of these, event names the kind of message
// for programs, and message may hold untrusted text.
func (l *Log) Debug(event, message string) {
	if l.Verbose {
		l.print(zerolog.DebugLevel, event, message)
	}
}

// Info is hidden by Quiet.
func (l *Log) Info(event, message string) {
	if !l.Quiet {
		l.print(zerolog.InfoLevel, event, message)
	}
}

// Warn reports a problem.
func (l *Log) Warn(event, message string) { l.print(zerolog.WarnLevel, event, message) }

// Error reports why gpurun failed.
func (l *Log) Error(message string) { l.print(zerolog.ErrorLevel, "error", message) }

// Hint names the next step.
func (l *Log) Hint(message string) {
	if message != "" {
		l.print(zerolog.WarnLevel, "hint", "hint: "+message)
	}
}

func (l *Log) print(level zerolog.Level, event, message string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	message = text.Safe(message)
	if !l.JSON {
		l.erase()
		l.write("gpurun: " + message + "\n")
		return
	}
	logger := zerolog.New(sink{l})
	e := logger.WithLevel(level).Timestamp().Str("event", event)
	if l.Job != "" {
		e = e.Str("job", l.Job)
	}
	e.Msg(message)
}

type sink struct{ *Log }

func (s sink) Write(line []byte) (int, error) {
	s.write(string(line))
	return len(line), nil
}

// CanRedraw reports whether Live would be seen: stderr is a terminal, and the
// caller is in its foreground.
func (l *Log) CanRedraw() bool {
	group, err := unix.IoctlGetUint32(unix.Stderr, unix.TIOCGPGRP)
	return err == nil && int(group) == unix.Getpgrp() && !l.JSON && !l.Quiet && os.Getenv("TERM") != "dumb"
}

// Live shows a line that the next one replaces. An empty one only erases.
func (l *Log) Live(message string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if message == "" {
		l.erase()
		return
	}
	columns, _ := Size(unix.Stderr)
	l.write(eraseLine + text.Cut("gpurun: "+message, columns-1))
	l.live = true
}

func (l *Log) erase() {
	if l.live {
		l.write(eraseLine)
		l.live = false
	}
}

func (l *Log) write(s string) {
	previous, done := l.written, make(chan struct{})
	l.written = done
	behind := previous != nil && !await(previous, 0)
	go func() {
		defer close(done)
		if previous != nil {
			<-previous
		}
		// With `stty tostop`, a write while the job has the terminal would stop us.
		sig.WithoutTTOU(func() { writeAll([]byte(s)) })
	}()
	if !behind {
		await(done, linePatience)
	}
}

// writeAll goes around os.Stderr, which kills the process on a broken pipe.
func writeAll(data []byte) {
	for len(data) > 0 {
		n, err := unix.Write(unix.Stderr, data)
		switch {
		case errors.Is(err, unix.EINTR):
		case errors.Is(err, unix.EAGAIN): // the job made it non-blocking
			time.Sleep(10 * time.Millisecond)
		case err != nil:
			return
		default:
			data = data[n:]
		}
	}
}

func await(done chan struct{}, patience time.Duration) bool {
	select {
	case <-done:
		return true
	default:
	}
	select {
	case <-done:
		return true
	case <-time.After(patience):
		return false
	}
}

// Flush waits a while for messages that stderr has not yet taken.
func (l *Log) Flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.erase(); l.written != nil {
		await(l.written, flushPatience)
	}
}

// IsTerminal reports whether fd is a terminal.
func IsTerminal(fd int) bool {
	_, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	return err == nil
}

// Size returns the size of the terminal on fd, or else 80 by 0.
func Size(fd int) (columns, rows int) {
	if size, err := unix.IoctlGetWinsize(fd, unix.TIOCGWINSZ); err == nil && size.Col > 0 {
		return int(size.Col), int(size.Row)
	}
	return 80, 0
}

// WantsColour reports whether output to fd should be coloured.
func WantsColour(fd int) bool {
	return IsTerminal(fd) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}
