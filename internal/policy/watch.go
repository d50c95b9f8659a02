package policy

import (
	"context"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gpurun/gpurun/internal/sys/slowfs"
)

// settleTime is how long a changed file must stay as it is. An editor empties or
// removes the file as it saves, and a waiter that read it then would have no rules.
const settleTime = 250 * time.Millisecond

// A version tells one content of a file from another. It is zero for no file.
type version struct {
	device, inode uint64
	size          int64
	changed       syscall.Timespec
}

func versionOf(path string) version {
	var stat syscall.Stat_t
	if err := syscall.Stat(path, &stat); err != nil {
		return version{}
	}
	return version{device: stat.Dev, inode: stat.Ino, size: stat.Size, changed: stat.Ctim}
}

// A Watcher keeps a policy up to date, for one goroutine.
type Watcher struct {
	// Policy is the rules as of the latest Refresh.
	Policy Policy

	path    string
	version version
	looking atomic.Bool // a look at the file has not returned
}

// Watch reads the house rules, as Load does.
func Watch(ctx context.Context) *Watcher {
	w := &Watcher{path: Path()}
	w.Policy, w.version = load(ctx, w.path)
	return w
}

// Refresh reads the file again if it has changed, and reports whether it did. That
// costs one stat otherwise. While its file system does not answer, the rules stay.
func (w *Watcher) Refresh(ctx context.Context) (changed bool) {
	seen := w.look(ctx)
	if seen == w.version {
		return false
	}
	time.Sleep(settleTime)
	if w.look(ctx) != seen {
		return false
	}
	policy, loaded := load(ctx, w.path)
	if loaded != seen || ctx.Err() != nil {
		return false
	}
	w.Policy, w.version = policy, loaded
	return true
}

// look returns the file's version, or the known one if there is no answer. A stat
// that hangs keeps its thread, so only one is made at a time.
func (w *Watcher) look(ctx context.Context) version {
	if w.path == "" || w.looking.Swap(true) {
		return w.version
	}
	seen, err := slowfs.Within(ctx, patience, func() (version, error) {
		defer w.looking.Store(false)
		return versionOf(w.path), nil
	})
	if err != nil {
		return w.version
	}
	return seen
}
