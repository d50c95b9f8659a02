package history

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/sys/slowfs"
	"github.com/gpurun/gpurun/supervisor/process"
)

// A stub stands for a job that could not be stored, or an earlier job of its name would
// pass for it. It is an empty file with all in its name, which a full disk has room for.
type stub struct {
	id, name string
	// These are microseconds. ended is 0 while the job lives.
	queued, ended int64
	exitCode      int
	launcher      process.ID
}

const (
	stubFormat  = "1 %s %d %d %d %d %d"
	maxFileName = 255
)

// A name has no control character.
var (
	hideSlashes = strings.NewReplacer("/", "\x01")
	showSlashes = strings.NewReplacer("\x01", "/")
)

func stubOf(r Run) stub {
	self, _ := process.ReadStat(os.Getpid())
	s := stub{id: r.ID, name: r.NameOrEmpty(), queued: r.QueuedAt().UnixMicro(), launcher: self.ID}
	if !r.Live() {
		s.ended, s.exitCode = r.EndedAt().UnixMicro(), r.Status()
	}
	return s
}

func (s stub) fileName() string {
	name := fmt.Sprintf(stubFormat, s.id, s.queued, s.ended, s.exitCode, s.launcher.PID, s.launcher.Start) + "=" + hideSlashes.Replace(s.name)
	return name[:min(len(name), maxFileName)]
}

func parseStub(fileName string) (s stub, ok bool) {
	figures, name, _ := strings.Cut(fileName, "=")
	s.name = showSlashes.Replace(name)
	_, err := fmt.Sscanf(figures, stubFormat, &s.id, &s.queued, &s.ended, &s.exitCode, &s.launcher.PID, &s.launcher.Start)
	return s, err == nil
}

func (s stub) run() Run {
	queued, host := time.UnixMicro(s.queued), ThisHost()
	r := Run{Version: version, ID: s.id, Queued: &queued, Started: queued, Host: host.Name, Machine: host.Machine, ExitCode: s.exitCode}
	r.Command, r.GPUs = []string{}, []GPU{}
	if s.name != "" {
		r.Name = &s.name
	}
	if s.ended != 0 {
		r.Ended, r.Error = new(time.UnixMicro(s.ended)), new("only its status could be stored")
	}
	return r
}

// stubDirs are a directory of the store, and one for when that cannot be written at all.
func (s Store) stubDirs() (own, spare string) {
	return s.beside("unstored"), filepath.Join(ledger.DefaultPath(), fmt.Sprint("unstored.", os.Geteuid(), ".", digest(s.Dir)))
}

// saveStub returns its path, or "".
func (s Store) saveStub(r Run) string {
	own, _ := s.stubDirs()
	name := stubOf(r).fileName()
	if s.write(touch(own, name)...) == nil {
		return filepath.Join(own, name)
	}
	if _, err := os.Stat(s.Dir); err != nil {
		return "" // there is no earlier job
	}
	return s.saveSpareStub(r)
}

func (s Store) saveSpareStub(r Run) string {
	_, spare := s.stubDirs()
	path := filepath.Join(spare, stubOf(r).fileName())
	if slowfs.Write(slowfs.Mkdir(spare, 0o700)) != nil || !isOwnDir(spare) || slowfs.Write(slowfs.Create(path, nil, 0o600)) != nil {
		return ""
	}
	return path
}

// isOwnDir is for a name that any user could have taken.
func isOwnDir(path string) bool {
	var stat unix.Stat_t
	return unix.Lstat(path, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR && int(stat.Uid) == os.Geteuid()
}

// unstored returns the jobs that have a stub, among some IDs unless those are nil. It makes
// runs of those that have ended, if there is room by now.
func (s Store) unstored(ids []string) (runs []Run) {
	for _, found := range s.stubs() {
		if ids != nil && !slices.Contains(ids, found.id) {
			continue
		}
		run := found.run()
		if !run.Live() || !found.launcher.Alive() {
			run = s.settle(run, found.paths...)
		}
		runs = append(runs, run)
	}
	return runs
}

// A foundStub is the later of a job's stubs, with the paths of both.
type foundStub struct {
	stub
	paths []string
}

func (s Store) stubs() map[string]foundStub {
	own, spare := s.stubDirs()
	dirs := []string{own}
	if isOwnDir(spare) {
		dirs = append(dirs, spare)
	}
	stubs := map[string]foundStub{}
	for _, dir := range dirs {
		names, _ := list(dir)
		for _, name := range names {
			parsed, ok := parseStub(name)
			if !ok {
				continue
			}
			found := stubs[parsed.id]
			found.paths = append(found.paths, filepath.Join(dir, name))
			if found.ended == 0 {
				found.stub = parsed
			}
			stubs[parsed.id] = found
		}
	}
	return stubs
}
