package policy

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/devices"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

// A cardRule is one [[gpus]] table.
type cardRule struct {
	file    string
	devices []string // entries for devices.Select
	// maxTimeLimit, if not zero, keeps the cards for jobs whose limit is no longer.
	maxTimeLimit time.Duration
	// setAside keeps the cards for these users and groups, even if there are none.
	setAside      bool
	users, groups []string
	from, until   boundary
	reason        string
}

// A Restriction is a [[gpus]] rule on one GPU. It may be still to come.
type Restriction struct {
	GPU  placement.GPU
	Rule Rule
	// Text follows "GPU 6 is": "set aside for ana until 2027-01-30: her deadline".
	Text string
	// From is when the rule begins, and Until when it lapses. Either may be zero.
	From, Until time.Time
	// MaxTimeLimit, if not zero, is the longest time limit that a job there may have.
	MaxTimeLimit time.Duration
	// SetAside means that the GPU is only for Users and Groups.
	SetAside      bool
	Users, Groups []string
}

// Closes reports whether the GPU is for nobody.
func (x Restriction) Closes() bool { return x.SetAside && len(x.Users)+len(x.Groups) == 0 }

// Restrictions returns the rules on each of a machine's GPUs that have not lapsed.
func (p Policy) Restrictions(all []placement.GPU, now time.Time) []Restriction {
	return restrictions(p.cards, all, now)
}

// CardRules gives a line for each [[gpus]] rule that has not lapsed. It is for when the driver
// cannot say which GPUs there are.
func (p Policy) CardRules(now time.Time) []string {
	return lists.Map(unlapsed(p.cards, now), func(c cardRule) string { return c.rule().Text + ": " + c.describe() })
}

// Summarize gives a line for each kind of restriction: "GPUs 6,7: set aside for ana".
func Summarize(list []Restriction) []string {
	var lines []string
	gpus := map[string][]placement.GPU{}
	for _, x := range list {
		if gpus[x.Text] == nil {
			lines = append(lines, x.Text)
		}
		gpus[x.Text] = append(gpus[x.Text], x.GPU)
	}
	for i, line := range lines {
		lines[i] = placement.Describe(gpus[line]...) + ": " + line
	}
	return lines
}

// Bars returns the restrictions that keep the user's job off some of a machine's GPUs, now
// or once they begin. timeLimit is the job's, or zero for none.
func (r Rules) Bars(all []placement.GPU, timeLimit time.Duration, now time.Time) (bars []Restriction) {
	list := restrictions(r.cards, all, now)
	for _, x := range list {
		shortEnough := timeLimit > 0 && timeLimit <= x.MaxTimeLimit
		tooLong := x.MaxTimeLimit > 0 && !shortEnough
		stranger := x.SetAside && !r.user.isLetIn(x, list, now)
		if tooLong || stranger {
			bars = append(bars, x)
		}
	}
	return bars
}

// Closure describes a rule that closes some GPUs now, or returns "". It is for when the
// driver cannot say which GPUs there are.
func (r Rules) Closure(now time.Time) string {
	for _, c := range r.cards {
		x := c.on(placement.GPU{})
		if x.Closes() && x.holdsAt(now) {
			return fmt.Sprintf("GPUs are %s (%s)", x.Text, x.Rule)
		}
	}
	return ""
}

// isLetIn reports whether the user may have a GPU that x sets aside. One that is set aside
// twice is for the people of both rules, unless it is being drained.
func (u user) isLetIn(x Restriction, list []Restriction, now time.Time) bool {
	if x.Closes() && !x.From.IsZero() {
		return false
	}
	when := now
	if x.From.After(now) {
		when = x.From
	}
	return slices.ContainsFunc(list, func(other Restriction) bool {
		return other.GPU.Label() == x.GPU.Label() && other.holdsAt(when) && u.isNamedBy(other)
	})
}

func (x Restriction) holdsAt(t time.Time) bool {
	isOver := !x.Until.IsZero() && !t.Before(x.Until)
	return !t.Before(x.From) && !isOver
}

func (u user) isNamedBy(x Restriction) bool {
	return slices.ContainsFunc(x.Users, u.is) || slices.ContainsFunc(x.Groups, u.isIn)
}

func restrictions(rules []cardRule, all []placement.GPU, now time.Time) (list []Restriction) {
	for _, c := range unlapsed(rules, now) {
		gpus, _ := c.selectFrom(all)
		for _, g := range gpus {
			list = append(list, c.on(g))
		}
	}
	return list
}

func (c cardRule) on(g placement.GPU) Restriction {
	return Restriction{
		GPU: g, Rule: c.rule(), Text: c.describe(), From: c.from.at, Until: c.until.at,
		MaxTimeLimit: c.maxTimeLimit, SetAside: c.setAside, Users: c.users, Groups: c.groups,
	}
}

// Mistakes are all that an administrator should mend. gpus is empty if the driver
// did not answer.
func (p Policy) Mistakes(gpus []placement.GPU, now time.Time) (mistakes []string) {
	if p.Hidden != "" {
		mistakes = append(mistakes, p.Hidden)
	}
	mistakes = append(mistakes, p.Warnings...)
	if len(gpus) > 0 {
		mistakes = append(mistakes, p.DeviceWarnings(gpus, now)...)
	}
	return mistakes
}

// DeviceWarnings are the mistakes that only a machine's GPUs show: devices that it
// does not have.
func (p Policy) DeviceWarnings(all []placement.GPU, now time.Time) (warnings []string) {
	for _, c := range unlapsed(p.cards, now) {
		_, errs := c.selectFrom(all)
		for _, err := range errs {
			warnings = append(warnings, fmt.Sprintf("%s: %s: %v; leaving that entry out", text.Safe(c.file), c.rule().Text, err))
		}
	}
	return warnings
}

// selectFrom takes the entries one by one, since a container may have only some of
// the cards that a rule names.
func (c cardRule) selectFrom(all []placement.GPU) (gpus []placement.GPU, errs []error) {
	for _, entry := range c.devices {
		found, err := devices.Select(all, entry)
		if err != nil {
			errs = append(errs, err)
		}
		for _, g := range found {
			if !devices.Contains(gpus, g) {
				gpus = append(gpus, g)
			}
		}
	}
	return gpus, errs
}

func unlapsed(rules []cardRule, now time.Time) []cardRule {
	return lists.Filter(rules, func(c cardRule) bool { return !c.hasLapsed(now) })
}

func (c cardRule) hasLapsed(now time.Time) bool {
	return !c.until.at.IsZero() && !now.Before(c.until.at)
}

func (c cardRule) rule() Rule {
	return Rule{Text: fmt.Sprintf("[[gpus]] devices = %q", text.Cut(strings.Join(c.devices, ","), 60)), File: c.file}
}

func (c cardRule) describe() string {
	var parts []string
	if c.setAside {
		parts = append(parts, "set aside for "+c.people())
	}
	if c.maxTimeLimit > 0 {
		parts = append(parts, "only for jobs with a time limit of "+text.Duration(c.maxTimeLimit)+" or less")
	}
	description := strings.Join(parts, ", and ")
	if c.from.written != "" {
		description += " from " + c.from.written
	}
	if c.until.written != "" {
		description += " until " + c.until.written
	}
	if c.reason != "" {
		description += ": " + c.reason
	}
	return description
}

func (c cardRule) people() string {
	people := slices.Clone(c.users)
	for _, group := range c.groups {
		people = append(people, "group "+group)
	}
	if len(people) == 0 {
		return "no one"
	}
	return text.Cut(text.List(people, 4), 100)
}
