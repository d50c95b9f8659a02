package detach

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/sys/slowfs"
	"github.com/gpurun/gpurun/internal/sys/wire"
	"github.com/gpurun/gpurun/internal/ui"
)

// A Second is the second process, as the first sees it. It does nothing until it has
// its order, and exits if the socket is closed instead.
type Second struct {
	cmd   *exec.Cmd
	conn  wire.Conn[order, reply]
	store history.Store
	id    string
}

// Prepare stores a job, and starts its second process. Call HandOver or Abandon next.
func Prepare(store history.Store, sub job.Submission, messages *ui.Log) (*Second, error) {
	second, err := prepare(store, sub, messages)
	if errors.Is(err, slowfs.ErrNoAnswer) {
		return nil, fmt.Errorf("cannot store the job: %w", err)
	}
	if err != nil {
		discard(store, sub.ID)
	}
	return second, err
}

func prepare(store history.Store, sub job.Submission, messages *ui.Log) (*Second, error) {
	// The job's umask is for its --output too.
	defer unix.Umask(unix.Umask(sub.Umask))
	output := sub.Output
	if sub.IsFeed {
		output = "" // that is for its runs
	}
	log, err := slowfs.Within(context.Background(), history.DetachPatience, func() (*os.File, error) { return OpenLog(store, sub.ID, output) })
	if err != nil {
		return nil, err
	}
	defer log.Close()
	sub.Log = log.Name()

	// The second process starts the driver while the disk syncs.
	second, err := startChild(sub, log, messages)
	if err != nil {
		return nil, fmt.Errorf("cannot detach the job: %w", err)
	}
	second.store, second.id = store, sub.ID
	if err := slowfs.Do(context.Background(), history.DetachPatience, func() error { return save(store, sub) }); err != nil {
		second.kill()
		return nil, err
	}
	return second, nil
}

// HandOver gives the order, and returns once the job has its place. What the launch says
// until then goes to said.
func (s *Second) HandOver(admission job.Admission, said io.Writer) error {
	defer unix.Close(s.conn.FD)
	// If it has died already, that shows below.
	_ = s.conn.Send(order{Store: []byte(s.store.Dir), ID: s.id, Admission: admission})
	err := s.awaitAnswer(said)
	if err != nil {
		discard(s.store, s.id)
	}
	return err
}

func (s *Second) awaitAnswer(said io.Writer) error {
	for silent := true; ; silent = false {
		// The launch bounds each of its own waits.
		r, err := s.conn.Receive(time.Time{})
		if errors.Is(err, io.EOF) {
			s.Wait()
			status, _ := s.cmd.ProcessState.Sys().(syscall.WaitStatus)
			if silent && status.Exited() {
				return s.notStarted(status)
			}
			return Refused{status}
		}
		if err != nil || r.Accepted {
			return err
		}
		_, _ = said.Write(r.Line)
	}
}

// notStarted is for a process that exited without a word. gpurun does so only for want of
// a thread, and what systemd-run says goes to the log.
func (s *Second) notStarted(status report.Status) error {
	if status == report.OwnError {
		return errors.New("cannot detach the job: your processes and threads have used up 'ulimit -u'")
	}
	return fmt.Errorf("cannot detach the job: %s exited with status %d", s.cmd.Args[0], report.Code(status))
}

// Abandon leaves nothing of a job that has not been handed over.
func (s *Second) Abandon() {
	s.kill()
	discard(s.store, s.id)
}

func (s *Second) kill() {
	_ = s.cmd.Process.Kill()
	_ = unix.Close(s.conn.FD)
	go s.Wait()
}

// Cancel does what `gpurun cancel` would to a job that has been handed over.
func (s *Second) Cancel() { _ = s.cmd.Process.Signal(machine.CancelSignal) }

// Wait returns when the process has exited.
func (s *Second) Wait() { _ = s.cmd.Wait() }
