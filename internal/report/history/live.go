package history

import (
	"bytes"
	"encoding/json"
	"errors"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/slowfs"
	"github.com/gpurun/gpurun/supervisor/process"
)

// lostCode is gpurun's status for its own errors. It must not be 0 or null, which
// earlier releases read as success.
const lostCode = 125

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
	content = padded(content, min(len(content)+roomForEnd, maxFile-1))
	return slowfs.Write(publish(s.livePath(r.Run.ID), content, r.Run.Detached())...)
}

// overwriteRecord stores the end of a job whose run could not be added. That would
// otherwise pass for lost, and be run again. It takes no space, for a full disk, and no
// child, for a process limit that is used up.
func (s Store) overwriteRecord(r liveRecord) (stored bool) {
	path := s.livePath(r.Run.ID)
	r.Run.Samples = nil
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
	err := slowfs.Write(append(slowfs.MkdirAll(s.liveDir(), 0o700), slowfs.Create(s.lockPath(), nil, 0o600))...)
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
	host, _ := os.Hostname()
	boot := proc.Here().Boot
	switch {
	case r.Version > version || r.Scope.Boot == "" || boot == "":
		return false
	case r.Scope.Boot != boot:
		// Either this host has rebooted, or another shares the home directory.
		return r.Run.Host == host
	case r.Scope.Local() && proc.Usable():
		return !r.Launcher.Alive() && !r.Keeper.Alive()
	}
	return r.Locked && !isLocked(s.lockPath(), byteOf(r.Run.ID, unix.F_WRLCK))
}

// settle turns a record that its gpurun has left into a run. If that cannot be stored,
// as on a full disk, the record stays and is settled by the next reader.
func (s Store) settle(r liveRecord) Run {
	// Its gpurun may have stored the run first, and even have finished by now.
	run, stored := s.find(r.Run.ID)
	if !stored {
		run = r.Run.orLost()
		stored = s.Add(run, r.Key) == nil
	}
	if stored {
		_ = slowfs.Write(slowfs.Remove(s.livePath(run.ID)))
	}
	return run
}

// orLost ends a run that has not ended.
func (r Run) orLost() Run {
	if r.Ended == nil {
		r.ExitCode, r.EndedBy, r.Ended = lostCode, new(Lost), new(time.Now())
		r.Error = new("its gpurun was killed, or the machine went down")
	}
	return r
}

// fromRecord returns the job that a live record stands for.
func (s Store) fromRecord(id string) (Run, error) {
	r, err := load[liveRecord](s.livePath(id), maxFile)
	switch {
	case err != nil:
		return Run{}, err
	case r.Run.ID != id:
		return Run{}, errDamaged
	case !s.isLost(r):
		return r.Run, nil
	}
	// Its gpurun may have written its end into the record since that was read.
	if last, err := load[liveRecord](s.livePath(id), maxFile); err == nil {
		r = last
	}
	return s.settle(r), nil
}

// Recorded returns the jobs that have a live record: those that are queued or running,
// and those that it finds lost.
func (s Store) Recorded() (runs []Run, err error) {
	names, err := list(s.liveDir())
	for _, id := range idsOf(names) {
		if run, err := s.fromRecord(id); err == nil {
			runs = append(runs, run)
		}
	}
	return runs, err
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

// ErrNoRun means that a job is neither live nor among the runs.
var ErrNoRun = errors.New("it is not in the history")

// Look returns one job, live or ended.
func (s Store) Look(id string) (Run, error) {
	run, err := s.fromRecord(id)
	if !errors.Is(err, fs.ErrNotExist) {
		return run, err
	}
	run, stored := s.find(id)
	if !stored {
		return Run{}, ErrNoRun
	}
	return run, nil
}
