// Package totals adds up the accounts, and draws them.
package totals

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/gpurun/gpurun/internal/sys/users"
	"github.com/gpurun/gpurun/internal/usage"
)

// By is what the rows of a table stand for.
type By string

// The groupings.
const (
	ByUser By = "user"
	ByGPU  By = "gpu"
	ByDay  By = "day"
)

// A Table is the totals of a period. It is also the JSON, whose fields may be added
// to but never changed.
type Table struct {
	Schema int       `json:"schema"`
	By     By        `json:"by"`
	From   time.Time `json:"from"`
	To     time.Time `json:"to"`
	// Directory is where the records are, and UntilReboot whether a reboot empties it.
	Directory   string `json:"directory"`
	UntilReboot bool   `json:"until_reboot"`
	Rows        []Row  `json:"rows"`
}

// A Row has one of User, GPU and Day.
type Row struct {
	*User
	*GPU
	Day string `json:"day,omitempty"`
	Figures
}

// A User is the owner of some jobs.
type User struct {
	Name string `json:"user"`
	UID  int    `json:"uid"`
}

// An Adder makes a Table of runs.
type Adder struct {
	by     By
	period usage.Period
	days   []usage.Period
	// One of these is filled.
	users map[int]*sum
	gpus  map[string]*sum
	dates map[int]*sum // by place in days
	names gpuNames
}

// NewAdder begins the totals of a period.
func NewAdder(by By, period usage.Period) *Adder {
	a := &Adder{by: by, period: period, users: map[int]*sum{}, gpus: map[string]*sum{}, dates: map[int]*sum{}, names: gpuNames{}}
	if by == ByDay {
		a.days = period.Days()
	}
	return a
}

// Add takes in a run that overlaps the period.
func (a *Adder) Add(run usage.Run) {
	switch a.by {
	case ByUser:
		sumFor(a.users, run.User).add(run, run.Cards, spanOf(a.period))
	case ByGPU:
		a.names.note(run)
		for i, c := range run.Cards {
			sumFor(a.gpus, a.names[c.UUID].UUID).add(run, run.Cards[i:i+1], spanOf(a.period))
		}
	case ByDay:
		a.addToDays(run)
	}
}

func (a *Adder) addToDays(run usage.Run) {
	first := sort.Search(len(a.days), func(i int) bool { return a.days[i].To.After(run.Start) })
	for i := first; i < len(a.days); i++ {
		sumFor(a.dates, i).add(run, run.Cards, spanOf(a.days[i]))
		if !run.End.After(a.days[i].To) {
			return
		}
	}
}

func sumFor[K comparable](sums map[K]*sum, key K) *sum {
	s := sums[key]
	if s == nil {
		s = &sum{held: map[string]*holding{}}
		sums[key] = s
	}
	return s
}

// Table returns the totals of what was read from a directory.
func (a *Adder) Table(dir usage.Dir, here Machine) Table {
	rows := slices.Concat(a.userRows(), a.gpuRows(here), a.dayRows())
	return Table{
		Schema: 1, By: a.by, From: a.period.From.Truncate(time.Second), To: a.period.To.Truncate(time.Second),
		Directory: dir.Path, UntilReboot: dir.Temporary, Rows: append([]Row{}, rows...),
	}
}

// userRows has the heaviest user first.
func (a *Adder) userRows() (rows []Row) {
	for uid, s := range a.users {
		rows = append(rows, Row{User: &User{Name: users.Name(uid), UID: uid}, Figures: s.figures()})
	}
	slices.SortFunc(rows, func(a, b Row) int { return cmp.Or(cmp.Compare(b.GPUSeconds, a.GPUSeconds), cmp.Compare(a.UID, b.UID)) })
	return rows
}

func (a *Adder) gpuRows(here Machine) (rows []Row) {
	for _, gpu := range a.names.sorted(here) {
		rows = append(rows, Row{GPU: &gpu, Figures: a.gpus[gpu.UUID].figures()})
	}
	return rows
}

// dayRows starts at the first day of use, since nothing may have been recorded before.
func (a *Adder) dayRows() (rows []Row) {
	for i, day := range a.days {
		if len(rows) > 0 || a.dates[i] != nil {
			rows = append(rows, Row{Day: day.From.Format(time.DateOnly), Figures: sumFor(a.dates, i).figures()})
		}
	}
	return rows
}
