package notify

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/sys/relay"
	"github.com/gpurun/gpurun/internal/sys/spawn"
	"github.com/gpurun/gpurun/internal/sys/wire"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/supervisor"
)

// maxEarlier is how many earlier events are waited for at most.
const maxEarlier = 4

// RunNotifier does a notifier's work if this process was started as one, and then
// reports true: main must return.
func RunNotifier() bool {
	socket, isNotifier := spawn.Notifier.Socket()
	if !isNotifier {
		return false
	}
	spawn.Notifier.Assume(socket)
	conn := wire.Conn[struct{}, order]{FD: socket}
	o, err := conn.Receive(time.Now().Add(Limit))
	if err != nil || len(conn.Files) == 0 {
		return true
	}
	// Stdout belongs to the job, so all that the command prints goes to stderr.
	_ = unix.Dup3(conn.Files[0], unix.Stdout, 0)
	_ = unix.Dup3(conn.Files[0], unix.Stderr, 0)
	for _, earlier := range conn.Files[1:] {
		awaitClose(context.Background(), earlier, time.Now().Add(maxEarlier*(Limit+slack)))
	}
	if err := o.run(); err != nil {
		log := ui.Log{Job: o.Job, JSON: o.JSON}
		log.Warn("notify", "the --notify command "+err.Error())
		log.Flush()
	}
	return true
}

func (o order) run() error {
	result, err := o.supervise()
	err = errors.Join(err, result.Err)
	switch {
	case err != nil:
		return fmt.Errorf("was not run: %w", err)
	case result.Cause == supervisor.TimedOut:
		return errors.New("was ended after " + text.Duration(Limit))
	case result.Status.Signaled():
		return errors.New("was killed by " + unix.SignalName(result.Status.Signal()))
	case result.Status != 0:
		return fmt.Errorf("exited with status %d", result.Status.ExitStatus())
	}
	return nil
}

func (o order) supervise() (supervisor.Result, error) {
	report, err := inMemory(o.Report)
	if err != nil {
		return supervisor.Result{}, err
	}
	defer report.Close()
	job, err := supervisor.New()
	if err != nil {
		return supervisor.Result{}, err
	}
	defer job.Close()

	// mail leaves the sending to a child, so children are waited for.
	c := supervisor.Command{Path: "/bin/sh", Args: []string{"sh", "-c", string(o.Command)}, Stdin: report, TimeLimit: Limit, WaitChildren: true}
	c.Env = lists.Map(o.Env, func(entry []byte) string { return string(entry) })
	// Given a log itself, `echo x >/dev/stderr` would empty it.
	if isFile(os.Stderr) {
		output, err := relay.Start(os.Stderr)
		if err != nil {
			return supervisor.Result{}, err
		}
		defer output.Close()
		c.Stdout, c.Stderr = output.Pipe, output.Pipe
	}
	if err := job.Start(c); err != nil {
		return supervisor.Result{}, err
	}
	return job.Wait(), nil
}

func isFile(f *os.File) bool {
	info, err := f.Stat()
	return err == nil && info.Mode().IsRegular()
}

// inMemory returns a file with that content. Unlike a pipe, it needs no reader.
func inMemory(content []byte) (*os.File, error) {
	fd, err := unix.MemfdCreate("report", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	f := os.NewFile(uintptr(fd), "report")
	if _, err := f.Write(content); err != nil {
		return nil, err
	}
	_, err = f.Seek(0, io.SeekStart)
	return f, err
}
