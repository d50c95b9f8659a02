package detach

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/sys/slowfs"
	"github.com/gpurun/gpurun/internal/sys/wire"
)

// orderPatience is for a first process that is stopped before it has sent the order.
const orderPatience = time.Minute

var errAbandoned = errors.New("detaching was given up; the job was not started")

// A Child is the second process's side. It is the launch's log: lines go to the job's
// log, and until Accept to the first process as well.
type Child struct {
	Store     history.Store
	Job       job.Submission
	Admission job.Admission

	mu       sync.Mutex
	conn     wire.Conn[reply, order]
	accepted bool
	early    [][]byte // kept from the log, which a refused job leaves as it was
}

// IsChild reports whether this is the second process of a detached launch.
func IsChild() bool { return os.Getenv(childVariable) != "" }

// Resume takes the launch over from the first process.
func Resume() (*Child, error) {
	_ = os.Unsetenv(childVariable)
	unix.CloseOnExec(childSocket)
	// The kernel has named it "exe".
	_ = os.WriteFile("/proc/self/comm", []byte("gpurun"), 0)
	c := &Child{conn: wire.Conn[reply, order]{FD: childSocket}}
	told, err := c.conn.Receive(time.Now().Add(orderPatience))
	_, socketErr := unix.GetsockoptInt(childSocket, unix.SOL_SOCKET, unix.SO_TYPE)
	if errors.Is(err, io.EOF) && socketErr == nil {
		return nil, errAbandoned
	}
	if err != nil {
		return nil, fmt.Errorf("%s is set, but no gpurun is detaching this one: %w", childVariable, err)
	}
	c.Store, c.Admission = history.Store{Dir: string(told.Store)}, told.Admission
	c.Job, err = slowfs.Within(context.Background(), history.DetachPatience, func() (job.Submission, error) { return c.Store.Submission(told.ID, nil) })
	if err != nil {
		err = fmt.Errorf("cannot read job %s back: %w", told.ID, err)
		_ = c.conn.Send(reply{Line: []byte("gpurun: " + err.Error() + "\n")})
	}
	return c, err
}

func (c *Child) Write(line []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.accepted {
		return os.Stderr.Write(line)
	}
	c.early = append(c.early, slices.Clone(line))
	return len(line), c.conn.Send(reply{Line: line})
}

// Accept lets the first process go. If that has been interrupted, nobody knows of the
// job, and it must not run.
func (c *Child) Accept() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	// These come first, since the caller may read the log at once.
	_, _ = os.Stderr.Write(slices.Concat(c.early...))
	c.early = nil
	if c.conn.Send(reply{Accepted: true}) != nil {
		return errAbandoned
	}
	c.accepted = true
	_ = unix.Close(c.conn.FD)
	return nil
}

// Close removes the log and the environment of a job that was never accepted, since the
// first process may no longer be there to.
func (c *Child) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.accepted {
		discard(c.Store, c.Job.ID)
	}
}
