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

	"github.com/gpurun/gpurun/internal/lists"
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
	// Hidden is a warning if the caller could read the file but others cannot, or "".
	Hidden string
	// Source is the content that the rules were read from.
	Source []byte

	fault         string // why the file could not be used at all
	everyone      Limits
	users, groups []section
	cards         []cardRule
}

// Broken reports whether the whole file fails to bind new launches, everybody's or
// other users'.
func (p Policy) Broken() bool { return p.fault != "" || p.Hidden != "" }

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
	// Overrun is Set, with no Value, if a job is to be ended when it grows into memory
	// that another has reserved.
	Overrun Limit[int]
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

// For returns the rules for a user. If the caller cannot be looked up, Warnings says so.
func (p Policy) For(uid int) Rules {
	u, _ := p.lookUp(uid)
	return p.rulesOf(u)
}

// lookUp asks the system only about the users and groups that the file names. With an
// error, it returns what is known without the system.
func (p Policy) lookUp(uid int) (user, error) {
	u := user{names: []string{strconv.Itoa(uid)}}
	var nameErr, groupsErr error
	userNames, groupNames := p.names()
	if len(userNames) > 0 {
		var name string
		name, nameErr = users.LookUp(uid)
		u.names = append(u.names, name)
	}
	u.groups, groupsErr = users.GroupsAmong(uid, groupNames)
	return u, cmp.Or(nameErr, groupsErr)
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
		Overrun:          cmp.Or(l.Overrun, base.Overrun),
	}
}

func mostGenerous(a, b Limits) Limits {
	return Limits{
		MaxGPUs:          higher(a.MaxGPUs, b.MaxGPUs),
		DefaultTimeLimit: higher(a.DefaultTimeLimit, b.DefaultTimeLimit),
		MaxTimeLimit:     higher(a.MaxTimeLimit, b.MaxTimeLimit),
		IdleTimeout:      higher(a.IdleTimeout, b.IdleTimeout),
		YieldGrace:       higher(a.YieldGrace, b.YieldGrace),
		Overrun:          higher(a.Overrun, b.Overrun),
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
	rules := []Rule{l.MaxGPUs.Rule, l.DefaultTimeLimit.Rule, l.MaxTimeLimit.Rule, l.IdleTimeout.Rule, l.YieldGrace.Rule, l.Overrun.Rule}
	return slices.DeleteFunc(rules, func(r Rule) bool { return r == Rule{} })
}

// names returns the users and the groups that the file names, each once.
func (p Policy) names() (userNames, groupNames []string) {
	nameOf := func(s section) string { return s.name }
	userNames, groupNames = lists.Map(p.users, nameOf), lists.Map(p.groups, nameOf)
	for _, c := range p.cards {
		userNames = append(userNames, c.users...)
		groupNames = append(groupNames, c.groups...)
	}
	slices.Sort(userNames)
	slices.Sort(groupNames)
	return slices.Compact(userNames), slices.Compact(groupNames)
}
