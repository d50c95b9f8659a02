package ledger

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/procfs"
)

// A job whose claim is deleted publishes it again, but not while its gpurun is suspended
// or dead. The old file is still locked, so whoever has it open can go on counting it.

// quickRenewal is the time that a new launch gives other users' jobs to renew their
// claims, which it cannot look for. It could otherwise be faster than they are.
const quickRenewal = 200 * time.Millisecond

// keeperName is the name in /proc of the process that has a job's claim open.
const keeperName = "job-keeper"

// A keptClaim is a job's claim, and its open file.
type keptClaim struct {
	Entry
	file file
}

// Keep opens the claims of some jobs, so that Read lists them even if they are deleted.
func (l *Ledger) Keep(jobs []Entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// A waiter stays far from its limit on descriptors.
	const most, spared = 256, 64
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
	room := int(min(limit.Cur/2, most+spared)) - spared
	_ = l.in(func(d dir) error {
		for _, job := range jobs {
			isKept := slices.ContainsFunc(l.kept, func(c keptClaim) bool { return c.inode == job.inode })
			if isKept || len(l.kept) >= room {
				continue
			}
			if f, err := d.openRegular(claimPrefix + job.key); err == nil {
				l.kept = append(l.kept, keptClaim{Entry: job, file: f})
			}
		}
		return nil
	})
}

// CloseKept undoes Keep and KeepDeleted.
func (l *Ledger) CloseKept() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.kept {
		c.file.close()
	}
	l.kept = nil
}

// keptClaims returns those that are still locked, and closes the others. l.mu is held.
func (l *Ledger) keptClaims() (live []Entry) {
	l.kept = slices.DeleteFunc(l.kept, func(c keptClaim) bool {
		if !c.file.locked() {
			c.file.close()
			return true
		}
		c.Beating = false // nobody can wake it
		live = append(live, c.Entry)
		return false
	})
	return live
}

// KeepDeleted looks through /proc for claims that are deleted already. That is slow, so
// it is done only if the caller has not been served in this directory: once after each
// boot, and after a deletion.
func (l *Ledger) KeepDeleted() {
	path := resolve(l.Path)
	for _, borrows := range []bool{false, true} {
		if _, err := os.Lstat(filepath.Join(path, servedName(borrows))); err == nil {
			return
		}
	}
	// /proc shows the path without symbolic links.
	parent, err := filepath.EvalSymlinks(filepath.Dir(path))
	if err != nil {
		return
	}
	othersRun := false
	for _, p := range proc.Stats(proc.All()) {
		if p.Name == keeperName {
			err := l.keepDeletedOf(p.PID, filepath.Join(parent, filepath.Base(path), claimPrefix))
			othersRun = othersRun || errors.Is(err, os.ErrPermission)
		}
	}
	if othersRun {
		time.Sleep(quickRenewal)
	}
}

// keepDeletedOf opens a keeper's deleted files whose paths start with prefix. Only its
// user and root may.
func (l *Ledger) keepDeletedOf(keeper int, prefix string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	descriptors := procfs.Path(keeper, "fd")
	entries, err := os.ReadDir(descriptors)
	for _, entry := range entries {
		link := filepath.Join(descriptors, entry.Name())
		target, _ := os.Readlink(link)
		if !strings.HasPrefix(target, prefix) || !strings.HasSuffix(target, " (deleted)") {
			continue
		}
		f, err := openChecked(unix.AT_FDCWD, link, unix.O_RDONLY, unix.S_IFREG)
		if err != nil {
			continue
		}
		if record, valid := parseRecord(f.read(maxRecord)); valid && !record.Queued() {
			l.kept = append(l.kept, keptClaim{Entry: entryOf(record, f), file: f})
		} else {
			f.close()
		}
	}
	return err
}
