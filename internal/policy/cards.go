package policy

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

// A cardRule is one [[gpus]] table.
type cardRule struct {
	file    string
	devices []string // entries for placement.Select
	// maxTimeLimit, if not zero, keeps the cards for jobs whose limit is no longer.
	maxTimeLimit time.Duration
	// setAside keeps the cards for these users and groups, even if there are none.
	setAside      bool
	users, groups []string
	until         deadline
}

// A deadline is when a rule lapses. Its zero value is never.
type deadline struct {
	at      time.Time
	written string
}

// A Restriction is a [[gpus]] rule that is in force on a GPU.
type Restriction struct {
	GPU  placement.GPU
	Rule Rule
	// Text follows "GPU 6 is": "set aside for ana until 2027-01-30".
	Text string
	// Until is when the rule lapses, or zero if it never does.
	Until time.Time
	// MaxTimeLimit, if not zero, is the longest time limit that a job there may have.
	MaxTimeLimit time.Duration
	// SetAside means that the GPU is only for Users and Groups.
	SetAside      bool
	Users, Groups []string
}

// Restrictions returns the rules in force on each of a machine's GPUs, for anybody.
func (p Policy) Restrictions(all []placement.GPU, now time.Time) []Restriction {
	return restrictions(p.cards, all, now)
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

// Allowed divides all of a machine's GPUs into those that the user's job may start
// on now, and the others, each with the rule that bars it for longest. timeLimit is
// the job's, or zero for none.
func (r Rules) Allowed(all []placement.GPU, timeLimit time.Duration, now time.Time) (allowed []placement.GPU, barred []Restriction) {
	inForce := restrictions(r.cards, all, now)
	for _, g := range all {
		onOther := func(x Restriction) bool { return x.GPU.Label() != g.Label() }
		bars := r.user.barredBy(slices.DeleteFunc(slices.Clone(inForce), onOther), timeLimit)
		if len(bars) == 0 {
			allowed = append(allowed, g)
			continue
		}
		barred = append(barred, slices.MaxFunc(bars, byLapse))
	}
	return allowed, barred
}

// barredBy returns those of one GPU's restrictions that keep a job off it. A GPU
// that is set aside twice is for the people of both rules.
func (u user) barredBy(onGPU []Restriction, timeLimit time.Duration) (bars []Restriction) {
	invited := slices.ContainsFunc(onGPU, u.isNamedBy)
	for _, x := range onGPU {
		shortEnough := timeLimit > 0 && timeLimit <= x.MaxTimeLimit
		tooLong := x.MaxTimeLimit > 0 && !shortEnough
		stranger := x.SetAside && !invited
		if tooLong || stranger {
			bars = append(bars, x)
		}
	}
	return bars
}

func (u user) isNamedBy(x Restriction) bool {
	return slices.ContainsFunc(x.Users, u.is) || slices.ContainsFunc(x.Groups, u.isIn)
}

// byLapse orders restrictions by when they lapse, with never last.
func byLapse(a, b Restriction) int {
	order := a.Until.Compare(b.Until)
	if a.Until.IsZero() || b.Until.IsZero() {
		return -order
	}
	return order
}

func restrictions(rules []cardRule, all []placement.GPU, now time.Time) (list []Restriction) {
	for _, c := range rules {
		if c.hasLapsed(now) {
			continue
		}
		gpus, _ := c.selectFrom(all)
		for _, g := range gpus {
			list = append(list, Restriction{
				GPU: g, Rule: c.rule(), Text: c.describe(), Until: c.until.at,
				MaxTimeLimit: c.maxTimeLimit, SetAside: c.setAside, Users: c.users, Groups: c.groups,
			})
		}
	}
	return list
}

// DeviceWarnings are the mistakes that only a machine's GPUs show: devices that it
// does not have.
func (p Policy) DeviceWarnings(all []placement.GPU, now time.Time) (warnings []string) {
	for _, c := range p.cards {
		if c.hasLapsed(now) {
			continue
		}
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
		found, err := placement.Select(all, entry)
		if err != nil {
			errs = append(errs, err)
		}
		for _, g := range found {
			if !slices.ContainsFunc(gpus, func(other placement.GPU) bool { return other.Label() == g.Label() }) {
				gpus = append(gpus, g)
			}
		}
	}
	return gpus, errs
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
	if c.until.written != "" {
		description += " until " + c.until.written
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
