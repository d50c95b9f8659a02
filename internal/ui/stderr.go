package ui

import (
	"bytes"
	"context"
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/sig"
)

// linePatience is how long a message may hold up its sender. A pager that has
// stopped reading must not stop the supervision.
const linePatience = 200 * time.Millisecond

// A stderrWriter writes in order, and never blocks for long. Unlike zerolog's diode
// it drops nothing, and a line is usually out before the job's next one.
type stderrWriter struct {
	written chan struct{} // closed once all so far is out; nil before the first line
}

func (w *stderrWriter) Write(line []byte) (int, error) {
	line = bytes.Clone(line)
	wasBehind := w.behind()
	previous, done := w.written, make(chan struct{})
	w.written = done
	go func() {
		defer close(done)
		if previous != nil {
			<-previous
		}
		// With `stty tostop`, a write while the job has the terminal would stop us.
		sig.WithoutTTOU(func() { writeAll(line) })
	}()
	if !wasBehind {
		w.await(context.Background(), linePatience)
	}
	return len(line), nil
}

// behind reports whether some line is not yet out.
func (w *stderrWriter) behind() bool {
	select {
	case <-w.written:
		return false
	default:
		return w.written != nil
	}
}

func (w *stderrWriter) await(ctx context.Context, patience time.Duration) {
	select {
	case <-w.written:
	case <-ctx.Done():
	case <-time.After(patience):
	}
}

// drain waits for the lines so far, and never for those again.
func (w *stderrWriter) drain(ctx context.Context, patience time.Duration) {
	if w.behind() {
		w.await(ctx, patience)
	}
	w.written = nil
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
