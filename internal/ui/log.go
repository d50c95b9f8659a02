// Package ui writes gpurun's messages to stderr, as text or as JSON lines.
package ui

import (
	"bytes"
	"context"
	"io"
	"os"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/ui/text"
)

const (
	// flushPatience is for a reader that has stopped reading.
	flushPatience = 5 * time.Second
	// stoppedPatience is for a person who has pressed Ctrl-S.
	stoppedPatience = 24 * time.Hour

	eraseLine = "\r\x1b[K"
)

// A Log is safe for concurrent use. Its zero value writes text to stderr.
type Log struct {
	Quiet, Verbose, JSON bool
	// Job is added to each JSON line.
	Job string
	// Out, if set, gets the lines in place of stderr.
	Out io.Writer

	mu     sync.Mutex
	live   bool // an unfinished line is on the terminal
	stderr stderrWriter
	before func()
}

// BeforeEachLine has f called before each line from now on, unless it is nil. It is for
// output that is on its way to the same file.
func (l *Log) BeforeEachLine(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.before = f
}

// A Value is a field of a JSON line. Text lines leave it out.
type Value func(*zerolog.Event)

// Field returns a Value, encoded as it is in the report.
func Field[T any](name string, value T) Value {
	return func(e *zerolog.Event) { e.RawJSON(name, bytes.TrimSpace(JSON(value, false))) }
}

// Debug is shown with Verbose. In each of these, event names the kind of message
// for programs, and message may hold untrusted text.
func (l *Log) Debug(event, message string, values ...Value) {
	if l.Verbose {
		l.print(zerolog.DebugLevel, event, message, values)
	}
}

// Info is hidden by Quiet.
func (l *Log) Info(event, message string, values ...Value) {
	if !l.Quiet {
		l.print(zerolog.InfoLevel, event, message, values)
	}
}

// Warn reports a problem.
func (l *Log) Warn(event, message string, values ...Value) {
	l.print(zerolog.WarnLevel, event, message, values)
}

// Error reports why gpurun failed.
func (l *Log) Error(message string, values ...Value) {
	l.print(zerolog.ErrorLevel, "error", message, values)
}

// Hint names the next step, unless message is empty.
func (l *Log) Hint(message string, values ...Value) {
	if message != "" {
		l.print(zerolog.WarnLevel, "hint", "hint: "+message, values)
	}
}

func (l *Log) print(level zerolog.Level, event, message string, values []Value) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.before != nil {
		l.before()
	}
	message = text.Safe(message)
	if !l.JSON {
		l.erase()
		l.write("gpurun: " + message + "\n")
		return
	}
	logger := zerolog.New(l.out())
	e := logger.WithLevel(level).Timestamp().Str("event", event)
	if l.Job != "" {
		e.Str("job", l.Job)
	}
	for _, add := range values {
		add(e)
	}
	e.Msg(message)
}

func (l *Log) out() io.Writer {
	if l.Out != nil {
		return l.Out
	}
	return &l.stderr
}

func (l *Log) write(s string) { _, _ = io.WriteString(l.out(), s) }

// CanRedraw reports whether Live would be seen: stderr is a terminal, and the
// caller is in its foreground.
func (l *Log) CanRedraw() bool {
	if l.JSON || l.Quiet || l.Out != nil || os.Getenv("TERM") == "dumb" {
		return false
	}
	group, err := unix.IoctlGetUint32(unix.Stderr, unix.TIOCGPGRP)
	return err == nil && int(group) == unix.Getpgrp()
}

// Live shows a line that the next one replaces. An empty one only erases.
func (l *Log) Live(message string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if message == "" {
		l.erase()
		return
	}
	// Redrawn lines must not pile up behind Ctrl-S.
	if l.stderr.behind() {
		return
	}
	columns, _ := terminalSize(unix.Stderr)
	l.write(eraseLine + text.Cut("gpurun: "+message, columns-1))
	l.live = true
}

func (l *Log) erase() {
	if l.live {
		l.write(eraseLine)
		l.live = false
	}
}

// Flush waits a while for messages that stderr has not yet taken.
func (l *Log) Flush() { l.flush(context.Background(), flushPatience) }

// AwaitTerminal waits, as any program would, while Ctrl-S has stopped the
// terminal. If ctx ends first, the lines are given up.
func (l *Log) AwaitTerminal(ctx context.Context) {
	if IsTerminal(unix.Stderr) {
		l.flush(ctx, stoppedPatience)
	}
}

func (l *Log) flush(ctx context.Context, patience time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.erase()
	l.stderr.drain(ctx, patience)
}
