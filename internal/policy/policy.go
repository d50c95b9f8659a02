// Package policy reads a server's house rules, and says which apply to a user.
//
// The rules are cooperation: each launcher applies them to its own job. A mistake
// in the file is never an error, only a warning, so that it cannot stop the lab.
package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/gpurun/gpurun/internal/sys/users"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// defaultYieldGrace holds where the file sets no yield_grace.
const defaultYieldGrace = 2 * time.Minute

// A Policy is the house rules. Its zero value has none.
type Policy struct {
	// Path is the file, or "" if there is none.
	Path string
	// UsageDir is where use is recorded, or "".
	UsageDir string
	// Warnings are the mistakes in the file. Each names the file.
	Warnings []string

	everyone      Limits
	users, groups []section
	cards         []cardRule
}

// A section is the limits under [users.NAME] or [groups.NAME].
type section struct {
	name   string
	limits Limits
}

// A Rule is one setting, as a message names it.
type Rule struct {
	// Text is what the file says: "max_gpus = 8 under [users.ana]".
	Text string
	File string
}

// String returns "max_gpus = 4 in /etc/gpurun/policy.toml".
func (r Rule) String() string { return r.Text + " in " + text.Safe(r.File) }

type amount interface{ int | time.Duration }

// A Limit is a value, and the rule that set it.
type Limit[T amount] struct {
	// Set is false where there is no limit. Value is then zero.
	Set   bool
	Value T
	// Rule is zero if the file is silent. A rule may also lift a limit.
	Rule Rule
}

// Limits are what the file sets for each user.
type Limits struct {
	// MaxGPUs may be set to zero, for a user who can only borrow.
	MaxGPUs          Limit[int]
	DefaultTimeLimit Limit[time.Duration]
	MaxTimeLimit     Limit[time.Duration]
	IdleTimeout      Limit[time.Duration]
	// YieldGrace is 2 minutes, with no Rule, if the file is silent.
	YieldGrace Limit[time.Duration]
}

// Rules are the house rules that apply to one user.
type Rules struct {
	Limits

	user  user
	cards []cardRule
}

// A user is an account, as far as the file tells accounts apart.
type user struct {
	names  []string // the login name and the number
	groups []string // those that the file names
}

func (u user) is(name string) bool    { return slices.Contains(u.names, name) }
func (u user) isIn(group string) bool { return slices.Contains(u.groups, group) }

// For returns the rules for a user. It asks the system only about the users and
// groups that the file names.
func (p Policy) For(uid int) Rules {
	u := user{names: []string{strconv.Itoa(uid)}}
	if len(p.userNames()) > 0 {
		u.names = append(u.names, users.Name(uid))
	}
	u.groups = users.GroupsAmong(uid, p.groupNames())
	return p.rulesOf(u)
}

// rulesOf takes each key from the user's own section, else from the most generous
// of their groups, else from the top of the file.
func (p Policy) rulesOf(u user) Rules {
	var ofGroups Limits
	for _, s := range p.groups {
		if u.isIn(s.name) {
			ofGroups = mostGenerous(ofGroups, s.limits)
		}
	}
	limits := ofGroups.over(p.everyone)
	for _, s := range p.users {
		if u.is(s.name) {
			limits = s.limits.over(limits)
		}
	}
	limits.YieldGrace = cmp.Or(limits.YieldGrace, Limit[time.Duration]{Set: true, Value: defaultYieldGrace})
	return Rules{Limits: limits, user: u, cards: p.cards}
}

// over fills in from base the keys on which l is silent.
func (l Limits) over(base Limits) Limits {
	return Limits{
		MaxGPUs:          cmp.Or(l.MaxGPUs, base.MaxGPUs),
		DefaultTimeLimit: cmp.Or(l.DefaultTimeLimit, base.DefaultTimeLimit),
		MaxTimeLimit:     cmp.Or(l.MaxTimeLimit, base.MaxTimeLimit),
		IdleTimeout:      cmp.Or(l.IdleTimeout, base.IdleTimeout),
		YieldGrace:       cmp.Or(l.YieldGrace, base.YieldGrace),
	}
}

func mostGenerous(a, b Limits) Limits {
	return Limits{
		MaxGPUs:          higher(a.MaxGPUs, b.MaxGPUs),
		DefaultTimeLimit: higher(a.DefaultTimeLimit, b.DefaultTimeLimit),
		MaxTimeLimit:     higher(a.MaxTimeLimit, b.MaxTimeLimit),
		IdleTimeout:      higher(a.IdleTimeout, b.IdleTimeout),
		YieldGrace:       higher(a.YieldGrace, b.YieldGrace),
	}
}

func higher[T amount](a, b Limit[T]) Limit[T] {
	switch {
	case a.Rule == Rule{}:
		return b
	case b.Rule == Rule{}, !a.Set:
		return a
	case !b.Set, b.Value > a.Value:
		return b
	}
	return a
}

// TimeLimit returns the limit of a job that asked for one, or for none with zero.
// The result has a Rule only if the user did not choose it. It is an error to ask
// for more than max_time_limit.
func (l Limits) TimeLimit(asked time.Duration) (Limit[time.Duration], error) {
	exceedsMax := func(d time.Duration) bool { return l.MaxTimeLimit.Set && d > l.MaxTimeLimit.Value }
	switch {
	case exceedsMax(asked):
		return Limit[time.Duration]{}, fmt.Errorf("a time limit of %s is more than is allowed by %s", text.Duration(asked), l.MaxTimeLimit.Rule)
	case asked > 0:
		return Limit[time.Duration]{Set: true, Value: asked}, nil
	case l.DefaultTimeLimit.Set && !exceedsMax(l.DefaultTimeLimit.Value):
		return l.DefaultTimeLimit, nil
	case l.MaxTimeLimit.Set:
		return l.MaxTimeLimit, nil
	}
	return Limit[time.Duration]{}, nil
}

// Written returns the rules behind the limits, in the order of the documentation.
func (l Limits) Written() []Rule {
	rules := []Rule{l.MaxGPUs.Rule, l.DefaultTimeLimit.Rule, l.MaxTimeLimit.Rule, l.IdleTimeout.Rule, l.YieldGrace.Rule}
	return slices.DeleteFunc(rules, func(r Rule) bool { return r == Rule{} })
}

func (p Policy) userNames() (names []string) {
	for _, s := range p.users {
		names = append(names, s.name)
	}
	for _, c := range p.cards {
		names = append(names, c.users...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (p Policy) groupNames() (names []string) {
	for _, s := range p.groups {
		names = append(names, s.name)
	}
	for _, c := range p.cards {
		names = append(names, c.groups...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
