package job

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// A sweep is stored as a feed: a Submission whose words have placeholders, and a Plan. A
// requeue of some of its runs is another feed, with an ID of its own and the same Sweep.

// A Plan says which runs a feed has. It never changes.
type Plan struct {
	// Command and Output are as in the spec, which is not kept for as long.
	Command []string `json:"command"`
	Output  string   `json:"output,omitzero"`
	Table   Table    `json:"table"`
	// Again, if there are any, are its only rows, in their order.
	Again []Again `json:"again,omitzero"`
	// Queued is when it was given.
	Queued time.Time `json:"queued"`
}

// Again is a row that is requeued, and the ID of the run that it continues.
type Again struct {
	Row int    `json:"row"`
	Of  string `json:"of"`
}

// Len returns the number of its runs.
func (p Plan) Len() int {
	if len(p.Again) > 0 {
		return len(p.Again)
	}
	return p.Table.Len()
}

// Valid reports whether each of its runs can be made.
func (p Plan) Valid() bool {
	rows := p.Table.Len()
	isRagged := func(a Axis) bool {
		return slices.ContainsFunc(a.Rows, func(row []string) bool { return len(row) != len(a.Names) })
	}
	isOutside := func(a Again) bool { return a.Row < 1 || a.Row > rows }
	return len(p.Command) > 0 && rows > 0 && rows <= MaxRuns && !slices.ContainsFunc(p.Table, isRagged) && !slices.ContainsFunc(p.Again, isOutside)
}

func (p Plan) at(i int) Again {
	if len(p.Again) > 0 {
		return p.Again[i]
	}
	return Again{Row: i + 1}
}

// RunID returns the ID of a feed's run i. The first is 0.
func (p Plan) RunID(feed string, i int) string { return RunID(feed, p.at(i).Row) }

// Index returns which of the runs has a row, if any.
func (p Plan) Index(row int) (i int, found bool) {
	if len(p.Again) == 0 {
		return row - 1, row >= 1 && row <= p.Len()
	}
	return slices.BinarySearchFunc(p.Again, row, func(a Again, row int) int { return a.Row - row })
}

// A Row is what a run of a sweep has beyond an ordinary job.
type Row struct {
	Parameters Parameters `json:"parameters"`
	// Unseen are those that its command does not show. They tell it from its siblings.
	Unseen Parameters `json:"unseen,omitzero"`
	// Queued is its feed's time, and a microsecond for each run before it.
	Queued time.Time `json:"queued"`
	// Among is how many runs its sweep has.
	Among int `json:"among"`
	// IsNew means that the history is known to have no run of its command.
	IsNew bool `json:"new,omitzero"`
}

// Run returns the job of a feed's run i. What is said of the whole sweep is left out of it.
func (p Plan) Run(feed Submission, i int) Submission {
	at := p.at(i)
	parameters := p.Table.Row(at.Row)
	run := Submission{Spec: feed.Spec, ID: RunID(feed.ID, at.Row), RequeueOf: at.Of, Sweep: feed.Sweep, Follows: feed.Follows}
	run.Row = Row{Parameters: parameters, Queued: p.Queued.Add(time.Duration(i) * time.Microsecond), Among: p.Table.Len()}
	run.Row.Unseen = slices.DeleteFunc(slices.Clone(parameters), func(one Parameter) bool { return one.isIn(p.Command...) })
	run.Command, run.Env = parameters.FillAll(p.Command), parameters.Environ(feed.Env)
	run.Files = filesOf(run.Command, feed.Files)
	run.Output, run.Report, run.Notify = parameters.Fill(p.Output), "", ""
	if p.Table.IsIn(feed.Report) {
		run.Report = parameters.Fill(feed.Report)
	}
	return run
}

func (p Parameter) isIn(words ...string) bool {
	placeholder := Placeholder(p.Name)
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(word, placeholder) })
}

// IsIn reports whether a word has any of the table's parameters.
func (t Table) IsIn(word string) bool {
	return slices.ContainsFunc(t.Names(), func(name string) bool { return Parameter{Name: name}.isIn(word) })
}

// RunID returns the ID of a row's run, such as 3fa85f64r7. The ledger takes only digits
// and small letters, and an r is in no other ID.
func RunID(feed string, row int) string { return feed + "r" + strconv.Itoa(row) }

// ParseRunID undoes RunID. For any other ID the feed is empty.
func ParseRunID(id string) (feed string, row int) {
	const feedLength = 8
	if len(id) <= feedLength || id[feedLength] != 'r' {
		return "", 0
	}
	row, err := strconv.Atoi(id[feedLength+1:])
	if err != nil {
		return "", 0
	}
	return id[:feedLength], row
}

// FeedOf returns the ID of the feed that a run is of, or "".
func FeedOf(id string) string {
	feed, _ := ParseRunID(id)
	return feed
}

// An Admission is what a sweep's run takes over from its feeder, so that it fares as if it
// had been in the queue all along. It is not stored.
type Admission struct {
	// Admitted means that the house rules allowed the sweep.
	Admitted bool
	// LastRules is the last content of their file that could be read.
	LastRules []byte
}
