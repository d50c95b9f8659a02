// Package health says which GPUs are failing, and for whom, from what users have reported
// of their jobs. It has only values and pure functions.
package health

import (
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/lists"
)

const (
	// Version is that of a stored Report.
	Version = 1
	// The pause doubles with each strike, to 64 minutes.
	firstPause = time.Minute
	maxStrikes = 7
)

// A Cause is what pointed at a GPU.
type Cause string

// The causes. None is for a job that succeeded.
const (
	None   Cause = ""
	ECC    Cause = "ecc"
	NVLink Cause = "nvlink"
	Fault  Cause = "fault"
)

// String is never another user's text.
func (c Cause) String() string {
	switch c {
	case ECC:
		return "an uncorrectable ECC error"
	case NVLink:
		return "an uncorrectable NVLink error"
	}
	return "a fault of the card"
}

// A Report is one user's word on one GPU. One of a failure is a mark, for as long as it
// stands. Users cannot remove each other's, so a success is reported too.
type Report struct {
	Version int    `json:"version"`
	UUID    string `json:"uuid"`
	// Card is the same for the MIG instances of one card.
	Card  int       `json:"card"`
	At    time.Time `json:"at"`
	Cause Cause     `json:"cause,omitzero"`
	// ForAll means that the driver bore it out. Otherwise it binds only its user.
	ForAll bool `json:"for_all,omitzero"`
	// Strikes counts the failures in a row.
	Strikes int `json:"strikes,omitzero"`

	// These come from where it is stored.
	User int    `json:"-"`
	Key  string `json:"-"`
}

// Valid rejects a report that would outlast the longest pause.
func (r Report) Valid(now time.Time) bool {
	isMark := slices.Contains([]Cause{ECC, NVLink, Fault}, r.Cause) && r.Strikes >= 1 && r.Strikes <= maxStrikes
	isKnownKind := isMark || r.Cause == None
	return r.Version == Version && r.UUID != "" && !r.At.After(now) && isKnownKind
}

// Until is when a marked GPU is tried again.
func (r Report) Until() time.Time { return r.At.Add(firstPause << (r.Strikes - 1)) }

// Binds reports whether a mark holds for a user.
func (r Report) Binds(user int) bool { return r.ForAll || r.User == user }

// Reports are all that are stored.
type Reports []Report

// Where returns those that match.
func (rs Reports) Where(match func(Report) bool) Reports { return lists.Filter(rs, match) }

// On returns those about these GPUs.
func (rs Reports) On(uuids ...string) Reports {
	return rs.Where(func(r Report) bool { return slices.Contains(uuids, r.UUID) })
}

// Marks returns the failures that stand, the one with the longest pause ahead first.
func (rs Reports) Marks() Reports {
	marks := rs.Where(func(r Report) bool { return r.Cause != None && !rs.haveCleared(r) })
	slices.SortStableFunc(marks, func(a, b Report) int { return b.Until().Compare(a.Until()) })
	return marks
}

// haveCleared reports whether a later success has lifted a mark for all. One that binds only its
// user is removed instead.
func (rs Reports) haveCleared(mark Report) bool {
	isLaterSuccess := func(r Report) bool { return r.Cause == None && r.UUID == mark.UUID && r.At.After(mark.At) }
	return mark.ForAll && slices.ContainsFunc(rs, isLaterSuccess)
}

// For returns the marks that bind a user.
func (rs Reports) For(user int) Reports {
	return rs.Marks().Where(func(r Report) bool { return r.Binds(user) })
}

// PassedOver returns the UUIDs that a user's jobs keep off now, the worst first.
func (rs Reports) PassedOver(user int, now time.Time) (uuids []string) {
	for _, mark := range rs.For(user) {
		if now.Before(mark.Until()) && !slices.Contains(uuids, mark.UUID) {
			uuids = append(uuids, mark.UUID)
		}
	}
	return uuids
}

// A Change is what one user does to the stored reports. It removes only that user's.
type Change struct{ Add, Remove Reports }

// Failed marks a GPU for an attempt that began at some time. Jobs that were on it
// together are one strike.
func (rs Reports) Failed(mark Report, began time.Time) Change {
	mark.Version, mark.Strikes = Version, 1
	for _, earlier := range rs.On(mark.UUID).For(mark.User) {
		strikes := earlier.Strikes
		if earlier.At.Before(began) {
			strikes++
		}
		mark.Strikes = min(max(mark.Strikes, strikes), maxStrikes)
	}
	replaced := func(r Report) bool {
		isOwnMark := r.User == mark.User && r.Cause != None
		bindsMore := r.ForAll && !mark.ForAll
		return isOwnMark && !bindsMore
	}
	return Change{Add: Reports{mark}, Remove: rs.On(mark.UUID).Where(replaced)}
}

// Refuted lifts a user's own marks for a cause that has shown on two cards, and so is the
// job's. cards are where it has shown without leaving a mark.
func (rs Reports) Refuted(user int, cause Cause, cards ...int) Change {
	own := rs.Where(func(r Report) bool { return r.User == user && r.Cause == cause && !r.ForAll })
	seen := map[int]bool{}
	for _, card := range cards {
		seen[card] = true
	}
	for _, r := range own {
		seen[r.Card] = true
	}
	if len(seen) < 2 {
		return Change{}
	}
	return Change{Remove: own}
}

// Succeeded clears the marks that a GPU had when a user's job began on it. A job that was
// already there proves nothing.
func (rs Reports) Succeeded(user int, uuid string, began time.Time) (c Change) {
	before := rs.On(uuid).Where(func(r Report) bool { return r.At.Before(began) })
	c.Remove = before.Where(func(r Report) bool { return r.User == user })
	if slices.ContainsFunc(before, func(r Report) bool { return r.User != user && r.ForAll }) {
		c.Add = Reports{{Version: Version, UUID: uuid, At: began, User: user}}
	}
	return c
}
