package ledger

import (
	"errors"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/placement"
)

// maxRaces bounds one call of apply. Each lost race is another launcher's win.
const maxRaces = 10_000

// errLostRace asks for another attempt with a new snapshot.
var errLostRace = errors.New("another launcher took the GPUs first")

// An Attempt is one look at the machine and the ledger.
type Attempt struct {
	Applicant Applicant
	Snapshot  placement.Snapshot
	State     State
	// Unusable says why the directory could not be read or written.
	Unusable error

	Choice placement.Choice
	// Claim is nil if the request was refused, or if Unusable is set.
	Claim *Claim

	position position
	passes   []string // the waiters that the job would go before
	promise  promise  // who would have to leave for it
	others   State    // the other claims, as read after this one was published
}

// Place is the applicant's place in the queue, from 1.
func (a Attempt) Place() int { return a.position.place }

// apply chooses GPUs and claims them. The error is a *placement.Refusal or
// errLostRace.
//
// Launchers take turns without a lock: the one that links its claim as turn.N
// has seen all claims up to N-1, and the others choose again. Numbers are reused
// as jobs end, so that alone is not safe for a launcher that was suspended. What
// is safe: each publishes, then reads again, and withdraws on a conflict.
func (l *Ledger) apply(snapshot placement.Snapshot, applicant Applicant) (Attempt, error) {
	a := Attempt{Applicant: applicant, Snapshot: snapshot}
	if !applicant.hasJob() {
		a.State, a.Unusable = l.Read()
		return a.decide()
	}
	d, err := createDir(l.Path)
	if err != nil {
		a.Unusable = l.unusable(err)
		return a.decide()
	}
	defer d.close()

	for range maxRaces {
		a.State, a.Unusable = l.read(d, everything)
		a, err = a.decide()
		if err != nil || a.Unusable != nil {
			return a, err
		}
		a.State.recordPasses(d, applicant.ID, a.passes)
		a.Claim, err = publishClaim(d, a.State.nextTurn, applicant.claimRecord(a.Choice))
		switch {
		case errors.Is(err, errTurnTaken):
		case err != nil:
			a.Unusable = l.unusable(err)
			return a, nil
		default:
			return l.checkRivals(d, a)
		}
	}
	return a, errLostRace
}

// decide asks placement, a second time with the links if they would decide.
func (a Attempt) decide() (Attempt, error) {
	applicant := a.Applicant
	claims := a.State.claims(a.Snapshot, applicant.Slurm)
	turn, place := applicant.schedule(a.Snapshot, claims, a.State)
	if len(turn.Choice.Tied) > 0 && applicant.Links != nil {
		a.Snapshot.Links = slices.Concat(a.Snapshot.Links, applicant.Links(turn.Choice.Tied))
		turn, place = applicant.schedule(a.Snapshot, claims, a.State)
	}
	a.Choice, a.position, a.passes = turn.Choice, place, turn.Passes
	if applicant.hasJob() {
		a.promise = a.State.promiseFor(turn)
	}
	return a, turn.Err
}

// checkRivals withdraws the attempt's claim if one that has appeared since the
// choice leaves no room for it.
func (l *Ledger) checkRivals(d dir, a Attempt) (Attempt, error) {
	now, err := l.read(d, claimsOnly)
	if err != nil {
		now = a.State
	}
	now.Jobs = filter(now.Jobs, func(e Entry) bool { return e.ID != a.Applicant.ID })
	a.others = now

	isNew := func(e Entry) bool {
		return !slices.ContainsFunc(a.State.Jobs, func(seen Entry) bool { return seen.inode == e.inode && seen.ID == e.ID })
	}
	if slices.ContainsFunc(now.Jobs, isNew) && a.Applicant.stillFits(a.Choice, a.Snapshot, now) != nil {
		a.withdraw()
		return a, errLostRace
	}
	// While the mark is missing, later launches look for deleted claims too.
	if !l.knowsOfDeleted() {
		markServed(d, servedName(os.Geteuid(), a.Applicant.Preemptible))
	}
	return a, nil
}

func (a *Attempt) withdraw() {
	if a.Claim != nil {
		a.Claim.Release()
		a.Claim = nil
	}
}

// servedName keeps borrowing apart, since it costs a user no turn among ordinary jobs.
func servedName(user int, borrows bool) string {
	if borrows {
		return borrowedPrefix + strconv.Itoa(user)
	}
	return servedPrefix + strconv.Itoa(user)
}

func markServed(d dir, name string) {
	st, exists := d.stat(name)
	// A second link may be a name outside the directory.
	if exists && isOwn(st) && st.Nlink == 1 {
		_ = unix.UtimesNanoAt(d.fd, name, nil, unix.AT_SYMLINK_NOFOLLOW)
		return
	}
	d.createEmpty(name, 0o600)
}
