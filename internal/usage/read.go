package usage

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/ui/text"
)

// What one reading takes from each user. A user who is over a limit loses the rest
// of their own records, and nobody else's.
const (
	maxUserBytes = 256 << 20
	maxUserFiles = 100_000
	maxUserGPUs  = 1024
	// maxUserGPUDays counts each GPU of each run once, and again for each day it lasts.
	maxUserGPUDays = 2_000_000
)

// Problems are what a reading left out of one user's records.
type Problems struct {
	// Damaged and Newer count records, and Unreadable files.
	Damaged, Newer, Unreadable int
	OverLimit                  bool
}

func (p Problems) String() string {
	var parts []string
	if p.Damaged > 0 {
		parts = append(parts, text.Count(p.Damaged, "damaged record", "damaged records"))
	}
	if p.Newer > 0 {
		parts = append(parts, text.Count(p.Newer, "record", "records")+" of a later release")
	}
	if p.Unreadable > 0 {
		parts = append(parts, text.Count(p.Unreadable, "file", "files")+" that cannot be read or that others can write")
	}
	if p.OverLimit {
		parts = append(parts, "all that is beyond the limits for one user")
	}
	return strings.Join(parts, "; ")
}

// A user is one user's part in a reading.
type user struct {
	Problems
	bytes          int64
	files, gpuDays int
	gpus           map[string]bool
}

// A runKey tells one run from every other.
type runKey struct {
	user  int
	id    string
	start int64
}

func (r Run) key() runKey { return runKey{r.User, r.ID, r.Start.UnixMilli()} }

// A reading is one pass over the directory.
type reading struct {
	dir    openDir
	period Period
	visit  func(Run)
	lines  *bufio.Reader
	users  map[int]*user
	// unlogged are the runs that have a file of their own, and are in no log so far.
	unlogged map[runKey]Run
	live     liveJobs
}

// Read calls visit with each run that overlaps the period, in no order. visit must
// not keep the run's Cards. The problems are by user.
func (d Dir) Read(period Period, live []Run, visit func(Run)) (map[int]Problems, error) {
	r := reading{
		period: period, visit: visit, lines: bufio.NewReaderSize(nil, maxLine),
		users: map[int]*user{}, unlogged: map[runKey]Run{}, live: indexLive(live),
	}
	err := r.readDir(d)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, run := range r.unlogged {
		r.deliver(r.live.extend(run))
	}
	for _, run := range r.live {
		if r.admit(run) {
			r.deliver(run)
		}
	}
	problems := map[int]Problems{}
	for uid, u := range r.users {
		if u.Problems != (Problems{}) {
			problems[uid] = u.Problems
		}
	}
	return problems, nil
}

// readDir lists the logs only after it has read the runs' own files. A run that ends
// meanwhile is in its log before its own file goes, so it is not missed.
func (r *reading) readDir(d Dir) (err error) {
	r.dir, err = d.open()
	if err != nil {
		return err
	}
	defer r.dir.Close()
	// A suspended job writes nothing, so its file may be of any age.
	owns, err := r.dir.list(ownSuffix, time.Time{})
	if err != nil {
		return err
	}
	for _, f := range owns {
		r.readOwn(f)
	}
	logs, err := r.dir.list(logSuffix, r.period.From)
	for _, f := range logs {
		r.readFile(f, r.takeLogged)
	}
	return err
}

// readOwn takes the last record of a run's own file.
func (r *reading) readOwn(f file) {
	var last Run
	r.readFile(f, func(run Run) {
		last = run
		last.Cards = slices.Clone(run.Cards)
	})
	known := r.unlogged[last.key()]
	if last.End.After(known.End) && r.admit(last) {
		r.unlogged[last.key()] = last
	}
}

func (r *reading) takeLogged(run Run) {
	delete(r.unlogged, run.key())
	r.live.drop(run)
	if r.period.overlaps(run) && r.admit(run) {
		r.visit(run)
	}
}

func (r *reading) deliver(run Run) {
	if r.period.overlaps(run) {
		r.visit(run)
	}
}

func (r *reading) user(uid int) *user {
	if r.users[uid] == nil {
		r.users[uid] = &user{gpus: map[string]bool{}}
	}
	return r.users[uid]
}

func (r *reading) readFile(listed file, take func(Run)) {
	u := r.user(listed.owner)
	u.files++
	if u.OverLimit || u.files > maxUserFiles {
		u.OverLimit = true
		return
	}
	f, err := r.dir.openFile(listed)
	if errors.Is(err, fs.ErrNotExist) {
		return
	}
	if err != nil {
		u.Unreadable++
		return
	}
	defer f.Close()

	allowed := &io.LimitedReader{R: f, N: maxUserBytes - u.bytes}
	r.lines.Reset(allowed)
	cards := make([]Card, 0, 8)
	damaged, err := eachRecord(r.lines, func(record string) bool {
		run, err := parseRun(record, cards)
		run.User = listed.owner
		switch {
		case errors.Is(err, errNewer):
			u.Newer++
		case err != nil:
			u.Damaged++
		default:
			take(run)
		}
		return !u.OverLimit
	})
	u.Damaged += damaged
	u.bytes = maxUserBytes - allowed.N
	if allowed.N == 0 {
		u.OverLimit = true
	}
	if err != nil {
		u.Unreadable++
	}
}

// admit charges a run to its user's limits, and reports whether it is within them.
func (r *reading) admit(run Run) bool {
	u := r.user(run.User)
	days := 1 + int(run.End.Sub(run.Start)/(24*time.Hour))
	u.gpuDays += days * len(run.Cards)
	for _, c := range run.Cards {
		if !u.gpus[c.UUID] && len(u.gpus) <= maxUserGPUs {
			u.gpus[strings.Clone(c.UUID)] = true
		}
	}
	within := u.gpuDays <= maxUserGPUDays && len(u.gpus) <= maxUserGPUs
	if !within {
		u.OverLimit = true
	}
	return within
}
