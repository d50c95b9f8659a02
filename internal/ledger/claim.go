package ledger

import (
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/placement"
)

const (
	// maxNoted keeps a note within maxNote.
	maxNoted = 25_000
	// maxRaces bounds one call of Try. Each lost race is another launcher's win.
	maxRaces = 10_000
)

// ErrStale asks for another try with a new snapshot.
var ErrStale = errors.New("the snapshot is out of date")

// An Applicant is a launcher that wants GPUs.
type Applicant struct {
	ID      string
	Since   time.Time
	Request placement.Request
	// Slurm names the job step that the launcher runs in, if any.
	Slurm string
	// Waits gives it a fair place in the queue, and not the last.
	Waits bool
	// Deadline, if not zero, ends the wait.
	Deadline time.Time
	// Keeper is the process that its job will descend from. Without one, Try
	// only chooses.
	Keeper proc.ID
	// Ending is the longest that its job may take to end, once asked to.
	Ending time.Duration
	// Links reads the topology among some GPUs.
	Links func(uuids []string) []placement.Link
}

func (a Applicant) record(since time.Time) Record {
	self, _ := proc.ReadStat(os.Getpid())
	self.PID = os.Getpid()
	return Record{
		Version: version, ID: a.ID, Since: since, Scope: proc.Here(), Launcher: self.ID,
		Within: a.Request.Within, Slurm: a.Slurm, Exclusive: a.Request.Exclusive, Ending: a.Ending,
	}
}

// An Answer is the result of Try.
type Answer struct {
	Choice placement.Choice
	// Claim is nil if the request was refused, or if Unusable is set.
	Claim *Claim
	// Place is the applicant's place in the queue, from 1.
	Place int
	State State
	// Unusable says why the directory could not be read or written.
	Unusable error

	beside State // the other claims, as read after this one was published
}

// Try chooses GPUs and claims them. The error is a *placement.Refusal or
// ErrStale.
//
// Launchers take turns without a lock: the one that links its claim as turn.N
// has seen all claims up to N-1, and the others choose again. Numbers are reused
// as jobs end, so that alone is not safe for a launcher that was suspended. What
// is safe: each publishes, then reads again, and withdraws on a conflict.
func (l *Ledger) Try(snapshot placement.Snapshot, a Applicant) (Answer, error) {
	claiming := a.Keeper.PID != 0
	d, err := openDir(l.Path, claiming)
	if err != nil {
		answer, refusal := a.decide(&snapshot, State{})
		if claiming || !errors.Is(err, unix.ENOENT) {
			answer.Unusable = l.unusable(err)
		}
		return answer, refusal
	}
	defer d.close()

	for range maxRaces {
		state, unusable := l.read(d, true)
		answer, refusal := a.decide(&snapshot, state)
		if refusal != nil && unusable == nil && claiming && (a.Waits || a.Request.Exclusive) {
			unusable = l.Check()
		}
		if answer.Unusable = unusable; refusal != nil || unusable != nil || !claiming {
			return answer, refusal
		}
		claim, err := l.claim(d, state.nextTurn, a, answer.Choice.Shares)
		if errors.Is(err, unix.EEXIST) {
			continue
		}
		if err != nil {
			answer.Unusable = l.unusable(err)
			return answer, nil
		}
		if answer.beside, err = l.read(d, false); err != nil {
			answer.beside = state
		}
		answer.beside.Jobs = slices.DeleteFunc(slices.Clone(answer.beside.Jobs), func(e Entry) bool { return e.ID == a.ID })
		if answer.hasNewRival() && a.Recheck(answer, snapshot) != nil {
			claim.Release()
			return answer, ErrStale
		}
		markServed(d)
		answer.Claim = claim
		return answer, nil
	}
	return Answer{}, ErrStale
}

func (a Applicant) decide(snapshot *placement.Snapshot, s State) (Answer, error) {
	l := s.line(a.Slurm, a.Request.Within)
	me := placement.Waiter{ID: a.ID, User: os.Geteuid(), Since: a.Since, Request: a.Request, Served: s.served[os.Geteuid()], Last: !a.Waits}
	me.Request.Within = l.within
	waiters := append(slices.DeleteFunc(s.lines()[l], func(w placement.Waiter) bool { return w.ID == a.ID }), me)
	claims := s.claims(*snapshot, a.Slurm)

	for linked := false; ; linked = true {
		turns := placement.Schedule(*snapshot, claims, waiters, a.ID)
		at := slices.IndexFunc(turns, func(t placement.Turn) bool { return t.ID == a.ID })
		if turn := turns[at]; linked || len(turn.Choice.Tied) == 0 || a.Links == nil {
			return Answer{Choice: turn.Choice, Place: at + 1, State: s}, turn.Err
		}
		snapshot.Links = append(slices.Clip(snapshot.Links), a.Links(turns[at].Choice.Tied)...)
	}
}

// hasNewRival reports whether a claim has appeared since the choice was made.
func (a Answer) hasNewRival() bool {
	return slices.ContainsFunc(a.beside.Jobs, func(e Entry) bool {
		return !slices.ContainsFunc(a.State.Jobs, func(seen Entry) bool { return seen.inode == e.inode && seen.ID == e.ID })
	})
}

// Recheck refuses unless the GPUs that were claimed have room, by a snapshot, beside
// the other claims. Only a snapshot taken after Try misses nothing: between an
// earlier one and the claim, a job may have allocated, died and dropped its own
// claim, while the driver has yet to release its memory.
func (a Applicant) Recheck(answer Answer, snapshot placement.Snapshot) error {
	r := a.Request
	r.Among, r.Within = placement.UUIDs(answer.Choice.GPUs), answer.beside.line(a.Slurm, r.Within).within
	_, err := placement.Choose(snapshot, answer.beside.claims(snapshot, a.Slurm), r)
	return err
}

func markServed(d dir) {
	name := servedPrefix + strconv.Itoa(os.Geteuid())
	if st, ok := d.stat(name); ok && int(st.Uid) == os.Geteuid() && st.Nlink == 1 {
		_ = unix.UtimesNanoAt(d.fd, name, nil, unix.AT_SYMLINK_NOFOLLOW)
	} else if fd, err := unix.Openat(d.fd, name, unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600); err == nil {
		_ = unix.Close(fd)
	}
}

// A Claim is the caller's own. It lasts while any process has File open.
type Claim struct {
	File *os.File

	path, key, turn string
	content         []byte
	note            Note
	endsBy          time.Time
	touched         time.Time
}

func (l *Ledger) claim(d dir, turn uint64, a Applicant, shares []placement.Share) (*Claim, error) {
	r := a.record(time.Now())
	r.Keeper = a.Keeper
	for _, s := range shares {
		r.Shares = append(r.Shares, Share(s))
	}
	content, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	f, draft, err := d.draft(content, 0o644)
	if err != nil {
		return nil, err
	}
	c := &Claim{File: f, path: l.Path, key: random(8), turn: turnPrefix + strconv.FormatUint(turn, 10), content: content, touched: time.Now()}
	// Where there are no hard links, the second reading does all the work.
	if err = unix.Linkat(d.fd, draft, d.fd, c.turn, 0); !errors.Is(err, unix.EEXIST) {
		err = unix.Renameat(d.fd, draft, d.fd, claimPrefix+c.key)
	}
	if err != nil {
		d.remove(draft)
		_ = f.Close()
		return nil, err
	}
	return c, nil
}

// Update records what is known of the job. If the claim's file was deleted, it
// makes a new one and reports true: File has changed.
func (c *Claim) Update(n Note) (renewed bool) {
	d, err := openDir(c.path, true)
	if err != nil {
		return false
	}
	defer d.close()
	if _, ok := d.stat(claimPrefix + c.key); !ok {
		key := random(8)
		f, err := d.publish(claimPrefix+key, c.content)
		if err != nil {
			return false
		}
		c.dropTurn(d)
		_ = c.File.Close()
		c.File, c.key, c.note, renewed = f, key, Note{}, true
	}
	// Cleaners of /tmp go by a file's age.
	if time.Since(c.touched) > foreignAge/2 {
		_ = unix.Futimes(int(c.File.Fd()), nil)
		c.touched, c.note = time.Now(), Note{}
	}

	n.Version, n.Processes = version, n.Processes[:min(len(n.Processes), maxNoted)]
	n.EndsBy = c.endsBy
	if n.EndsBy.Equal(c.note.EndsBy) && n.Top == c.note.Top && n.Settled == c.note.Settled && slices.Equal(n.Processes, c.note.Processes) {
		return renewed
	}
	content, _ := json.Marshal(n)
	if f, err := d.publish(notePrefix+c.key, content); err == nil {
		c.note = n
		_ = f.Close()
	}
	return renewed
}

// Ending notes that the job is being ended.
func (c *Claim) Ending(deadline time.Time) {
	c.endsBy = deadline
	c.Update(c.note)
}

// Release gives the GPUs up.
func (c *Claim) Release() {
	if d, err := openDir(c.path, false); err == nil {
		c.dropTurn(d)
		d.remove(notePrefix+c.key, claimPrefix+c.key)
		d.close()
	}
	_ = c.File.Close()
}

// Abandon gives the GPUs up, but leaves the record as proof against processes
// that would not die.
func (c *Claim) Abandon(survivors []proc.ID) {
	c.Update(Note{Top: c.note.Top, Processes: survivors})
	_ = c.File.Close()
}

func (c *Claim) dropTurn(d dir) {
	var own unix.Stat_t
	if st, ok := d.stat(c.turn); ok && unix.Fstat(int(c.File.Fd()), &own) == nil && st.Ino == own.Ino {
		d.remove(c.turn)
	}
}

// Check reports whether claims can be made.
func (l *Ledger) Check() error {
	d, err := openDir(l.Path, true)
	if err != nil {
		return l.unusable(err)
	}
	defer d.close()
	f, draft, err := d.draft([]byte("\n"), 0o600)
	if err != nil {
		return l.unusable(err)
	}
	d.remove(draft)
	return f.Close()
}

// Rehearse has encoding/json study the records while the driver starts.
func Rehearse() {
	content, _ := json.Marshal(Record{Want: &Want{}, Shares: []Share{{}}})
	parseRecord(content)
	proc.Here()
}
