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

// A job whose claim is deleted publishes it again, but not while its gpurun is
// suspended, and only after seconds if it is of the first release. Until then the
// old file is still locked, so whoever has it open can go on counting it. Waiters
// open the claims beforehand, and a new launch finds its own user's in /proc.

// maxOpenClaims keeps a waiter far from its limit on descriptors.
func maxOpenClaims() int {
	const most, spared = 256, 64
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
	return max(0, int(min(limit.Cur/2, most+spared))-spared)
}

// quickRenewal is the time that a new launch gives other users' jobs to renew their
// claims, which it cannot look for. It could otherwise be faster than they are.
const quickRenewal = 200 * time.Millisecond

// keeperName is the name in /proc of the process that has a job's claim open.
const keeperName = "job-keeper"

// An openClaim is a job's claim, and its file.
type openClaim struct {
	Entry
	file file
}

// deletedClaims returns the deleted claims that are still locked. l.mu is held.
func (l *Ledger) deletedClaims() []Entry {
	var live []Entry
	l.deleted = slices.DeleteFunc(l.deleted, func(c openClaim) bool {
		if !c.file.locked() {
			c.file.close()
			return true
		}
		live = append(live, c.Entry)
		return false
	})
	return live
}

func (l *Ledger) addDeleted(claims []openClaim) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.deleted = append(l.deleted, claims...)
}

func (l *Ledger) knowsOfDeleted() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.deleted) > 0
}

func (l *Ledger) forgetDeleted() {
	l.mu.Lock()
	defer l.mu.Unlock()
	closeClaims(l.deleted)
	l.deleted = nil
}

func closeClaims(claims []openClaim) {
	for _, c := range claims {
		c.file.close()
	}
}

// openClaims opens the claims of some jobs.
func openClaims(d dir, jobs []Entry) []openClaim {
	var claims []openClaim
	for _, job := range jobs[:min(len(jobs), maxOpenClaims())] {
		f, err := d.openRegular(claimPrefix + job.key)
		if err == nil {
			claims = append(claims, openClaim{Entry: job, file: f})
		}
	}
	return claims
}

// findDeleted looks through /proc for deleted claims. That is slow, so it is done
// only if the caller has left no mark in the directory: once after each boot, and
// after a deletion.
func (l *Ledger) findDeleted() {
	path := resolve(l.Path)
	for _, borrows := range []bool{false, true} {
		if _, err := os.Lstat(filepath.Join(path, servedName(os.Geteuid(), borrows))); err == nil {
			return
		}
	}
	// /proc shows the path without symbolic links.
	parent, err := filepath.EvalSymlinks(filepath.Dir(path))
	if err != nil {
		return
	}
	prefix := filepath.Join(parent, filepath.Base(path), claimPrefix)
	othersRun := false
	for _, p := range proc.Stats(proc.All()) {
		if p.Name != keeperName {
			continue
		}
		claims, err := deletedClaimsOf(p, prefix)
		l.addDeleted(claims)
		othersRun = othersRun || errors.Is(err, os.ErrPermission)
	}
	if othersRun {
		time.Sleep(quickRenewal)
	}
}

// deletedClaimsOf opens a keeper's deleted files whose paths start with prefix. Only
// its user and root may.
func deletedClaimsOf(keeper proc.Stat, prefix string) ([]openClaim, error) {
	descriptors := procfs.Path(keeper.PID, "fd")
	entries, err := os.ReadDir(descriptors)
	var claims []openClaim
	for _, entry := range entries {
		link := filepath.Join(descriptors, entry.Name())
		target, _ := os.Readlink(link)
		if !strings.HasPrefix(target, prefix) || !strings.HasSuffix(target, " (deleted)") {
			continue
		}
		if claim, ok := reopenClaim(link); ok {
			claims = append(claims, claim)
		}
	}
	return claims, err
}

func reopenClaim(link string) (openClaim, bool) {
	f, err := openChecked(unix.AT_FDCWD, link, unix.O_RDONLY, unix.S_IFREG)
	if err != nil {
		return openClaim{}, false
	}
	record, valid := parseRecord(f.read(maxRecord))
	if !valid || record.Want != nil {
		f.close()
		return openClaim{}, false
	}
	return openClaim{Entry: Entry{Record: record, User: int(f.Uid), inode: f.Ino}, file: f}, true
}
