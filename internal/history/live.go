package history

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/procfs"
	"github.com/gpurun/gpurun/internal/sys/slowfs"
	"github.com/gpurun/gpurun/supervisor/process"
)

const (
	// lostCode is gpurun's status for its own errors.
	lostCode = 125
	// unfinishedCode is that for a job that has not had its turn.
	unfinishedCode = 75
)

// roomForEnd is the bytes that a record may grow by with the job's result and notes.
const roomForEnd = 2048

// A liveRecord stands for a job from when it is queued or started until its gpurun
// has finished. One that outlasts its gpurun becomes a run that was lost.
type liveRecord struct {
	Version  int        `json:"version"`
	Run      Run        `json:"run"`
	Key      Key        `json:"key"`
	Scope    proc.Scope `json:"scope"`
	Launcher process.ID `json:"launcher"`
	Keeper   process.ID `json:"keeper,omitzero"`
	// Locked means that the launcher holds its byte of the lock file.
	Locked bool `json:"locked,omitempty"`
	// Released is when the job's last hold was undone.
	Released time.Time `json:"released,omitzero"`
	// HeldRuns are those of a feed's unfed runs that are held by themselves.
	HeldRuns []string `json:"held_runs,omitempty"`
}

func (s Store) liveDir() string           { return s.beside("live") }
func (s Store) livePath(id string) string { return filepath.Join(s.liveDir(), id+suffix) }
func (s Store) lockPath() string          { return filepath.Join(s.liveDir(), "lock") }

// saveRecord leaves room in the file for overwriteRecord.
func (s Store) saveRecord(r liveRecord) error {
	content, err := json.Marshal(r)
	if err != nil {
		return err
	}
	content = padded(content, len(content)+roomForEnd)
	return s.write(publish(s.livePath(r.Run.ID), content, r.Run.mustLast())...)
}

// overwriteRecord stores the end of a job whose run could not be added. That would
// otherwise pass for lost, and be run again. It takes no space, for a full disk, and no
// child, for a process limit that is used up.
func (s Store) overwriteRecord(r liveRecord) (stored bool) {
	path := s.livePath(r.Run.ID)
	r.Run.Samples, r.Run.Attempts = nil, nil
	content, _ := json.Marshal(r)
	info, err := os.Stat(path)
	if err != nil || int64(len(content)) > info.Size() {
		return false
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_SYNC, 0)
	if err != nil {
		return false
	}
	_, err = f.Write(padded(content, int(info.Size())))
	return errors.Join(err, f.Close()) == nil
}

func padded(content []byte, size int) []byte {
	return append(content, bytes.Repeat([]byte(" "), max(0, size-len(content)))...)
}

// byteOf is a job's range in the lock file.
func byteOf(id string, kind int16) *unix.Flock_t {
	return &unix.Flock_t{Type: kind, Start: int64(crc32.ChecksumIEEE([]byte(id))), Len: 1}
}

// lock shows, for as long as the file is open, that a job in a container lives: its
// PID means nothing outside. Other jobs go without, since giving a lock back to a
// dead NFS server can hold up the exit.
func (s Store) lock(id string) (*os.File, error) {
	err := s.write(touch(s.liveDir(), filepath.Base(s.lockPath()))...)
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	f, err := os.Open(s.lockPath())
	if err != nil {
		return nil, err
	}
	return f, unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, byteOf(id, unix.F_RDLCK))
}

// isLocked reports whether anyone holds part of a range. In doubt they do.
func isLocked(path string, within *unix.Flock_t) bool {
	f, err := os.Open(path)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	defer f.Close()
	err = unix.FcntlFlock(f.Fd(), unix.F_OFD_GETLK, within)
	return err != nil || within.Type != unix.F_UNLCK
}

// isLost is true only on proof that a job's supervisors are gone.
func (s Store) isLost(r liveRecord) bool {
	boot := proc.Here().Boot
	switch {
	case r.Version > version || r.Run.Slurm != nil || r.Scope.Boot == "" || boot == "":
		return false
	case r.Scope.Local() && proc.Usable():
		return !r.Launcher.Alive() && !r.Keeper.Alive()
	case r.Locked && isLocked(s.lockPath(), byteOf(r.Run.ID, unix.F_WRLCK)):
		return false
	case r.Scope.Boot != boot:
		// Either this host has rebooted, or another shares the home directory.
		return r.Run.host().Is(ThisHost())
	}
	return r.Locked
}

// settle makes a run of what a job's gpurun has left, and removes that. If the run cannot
// be stored, as on a full disk, the files stay and are settled by the next reader.
func (s Store) settle(left Run, paths ...string) Run {
	// Its gpurun may have stored the run first, and even have finished by now.
	runs, err := s.find(left.ID)
	run, stored := runs[left.ID]
	if !stored || !run.Job().Queued.Equal(left.Job().Queued) {
		run = left.orLost()
		stored = err == nil && s.Add(run) == nil
	}
	for _, path := range paths {
		if stored {
			_ = s.write(slowfs.Remove(path))
		}
	}
	return run
}

// lost returns the run of a record whose supervisors are gone.
func (s Store) lost(r liveRecord, path string) Run {
	if s.isSilent(r.Run.ID, path) && s.wasKilled(r) {
		s.markGone([]string{r.Run.ID}, time.Now())
	}
	booted := time.Now().Add(-procfs.Uptime())
	ofEarlierBoot := r.Scope.Boot != proc.Here().Boot && r.Run.host().Is(ThisHost())
	if r.Run.Live() && ofEarlierBoot && booted.After(r.Run.Started) {
		r.Run.Rebooted = booted
	}
	return r.Run.orLost()
}

// orLost ends a run that has not ended.
func (r Run) orLost() Run {
	if r.Ended == nil {
		r.ExitCode, r.EndedBy, r.Ended = lostCode, new(Lost), new(time.Now())
		r.Error = new("its gpurun was killed, or the machine went down")
	}
	return r
}

func (s Store) readRecord(id string) (liveRecord, error) {
	r, err := load[liveRecord](s.livePath(id), maxFile)
	if err == nil && r.Run.ID != id {
		err = errDamaged
	}
	r.Run.key, r.Run.released = r.Key, r.Released
	r.Run = s.relocated(r.Run)
	return r, err
}

// fromRecord returns the job that a live record stands for.
func (s Store) fromRecord(id string) (Run, error) {
	r, err := s.readRecord(id)
	if err != nil || !s.isLost(r) {
		return r.Run, err
	}
	// Its gpurun may have written its end into the record since that was read.
	if last, err := s.readRecord(id); err == nil {
		r = last
	}
	return s.settle(s.lost(r, s.livePath(id)), s.livePath(id)), nil
}

// GiveUp takes the user's word that another host is gone, and returns the jobs that were
// live there, which are now lost.
func (s Store) GiveUp(host string) (lost job.List, err error) {
	names, err := list(s.liveDir())
	for _, id := range idsOf(names) {
		r, unreadable := s.readRecord(id)
		if unreadable != nil || !r.isOnOtherHost(host) {
			continue
		}
		run := s.settle(r.Run, s.livePath(id))
		if _, err := os.Stat(s.livePath(id)); err == nil {
			return lost, fmt.Errorf("the end of job %s cannot be stored in %s", run.Title(), s.Dir)
		}
		lost = append(lost, run.Job())
	}
	feeds, feedErr := s.giveUpFeeds(host)
	return append(lost, feeds...), errors.Join(err, feedErr)
}

func (r liveRecord) isOnOtherHost(called string) bool {
	firstLabel, _, _ := strings.Cut(r.Run.Host, ".")
	meant := strings.EqualFold(called, r.Run.Host) || strings.EqualFold(called, firstLabel)
	return meant && r.Run.Slurm == nil && r.Scope.Boot != proc.Here().Boot
}

// idsOf returns the jobs whose records are among some names of files.
func idsOf(names []string) (ids []string) {
	for _, name := range names {
		if id, isRecord := strings.CutSuffix(name, suffix); isRecord {
			ids = append(ids, id)
		}
	}
	return ids
}
