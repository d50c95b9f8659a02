package policy

import (
	"context"
	"reflect"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gpurun/gpurun/internal/sys/slowfs"
)

const (
	// settleTime is how long a changed file must stay as it is. An editor empties or
	// removes the file as it saves, and a waiter that read it then would have no rules.
	settleTime = 250 * time.Millisecond
	// retryAfter is how often a file with warnings is read although it has not changed.
	// Their cause may have been a directory service or a disk.
	retryAfter = 5 * time.Second
)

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
	readAt  time.Time
	looking atomic.Bool // a look at the file has not returned
}

// Watch reads the house rules, as Load does.
func Watch(ctx context.Context) *Watcher {
	w := &Watcher{path: Path()}
	w.take(load(ctx, w.path))
	w.readAt = time.Now()
	return w
}

func (w *Watcher) take(p Policy, v version) {
	w.Policy, w.version = p, v
	watched.Store(&p)
}

// Inherit takes the Source of another process's policy as the last rules that could be read.
func (w *Watcher) Inherit(ctx context.Context, source []byte) {
	if w.Policy.fault == "" || len(source) == 0 || isRemoved(ctx, w.path) {
		return
	}
	last := parse(w.path, source)
	last.Source = source
	w.take(last.keptDespite(w.Policy), w.version)
}

// Refresh reads the file again if need be, and reports whether the policy has changed.
// That costs one stat otherwise. While the file cannot be read, the rules stay.
func (w *Watcher) Refresh(ctx context.Context) (changed bool) {
	seen := w.look(ctx)
	if !w.isDue(ctx, seen) {
		return false
	}
	policy, loaded := load(ctx, w.path)
	w.readAt = time.Now()
	if loaded != seen || ctx.Err() != nil {
		return false
	}
	if policy.fault != "" && !isRemoved(ctx, w.path) {
		policy = w.Policy.keptDespite(policy)
	}
	changed = !reflect.DeepEqual(policy, w.Policy)
	w.take(policy, loaded)
	return changed
}

func (w *Watcher) isDue(ctx context.Context, seen version) bool {
	if seen == w.version {
		return len(w.Policy.Warnings) > 0 && time.Since(w.readAt) >= retryAfter && !w.looking.Load()
	}
	time.Sleep(settleTime)
	return w.look(ctx) == seen
}

// isRemoved tells the administrator's wish for no rules from a fault.
func isRemoved(ctx context.Context, path string) bool {
	removed, _ := slowfs.Within(ctx, patience, func() (bool, error) { return !exists(path), nil })
	return removed
}

// keptDespite returns p's rules, if it has any, with the fault of a later reading.
func (p Policy) keptDespite(broken Policy) Policy {
	if p.everyone == (Limits{}) && len(p.users)+len(p.groups)+len(p.cards) == 0 && p.UsageDir == "" {
		return broken
	}
	p.fault = broken.fault
	p.Warnings = []string{broken.fault + "; keeping the last rules that could be read"}
	return p.withNames()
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
