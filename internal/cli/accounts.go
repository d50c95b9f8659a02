package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/gpurun/gpurun/internal/driver"
	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/policy"
	"github.com/gpurun/gpurun/internal/sys/slowfs"
	"github.com/gpurun/gpurun/internal/sys/users"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/internal/usage"
	"github.com/gpurun/gpurun/internal/usage/totals"
	"github.com/gpurun/gpurun/placement"
)

const (
	// defaultPeriod is what the accounts cover without --since.
	defaultPeriod = 30 * 24 * time.Hour
	// namesPatience is the wait for the driver, which only names the GPUs.
	namesPatience = 5 * time.Second
	// readPatience is the wait for all the records.
	readPatience = 2 * time.Minute
)

// accountsOptions are those of `history` that are about all users' use.
type accountsOptions struct {
	by            totals.By
	timeline, csv bool
	month         time.Time // its first moment
}

func (o *accountsOptions) options() []*option {
	return []*option{
		{Name: "by", Value: choice("KEY", &o.by, totals.ByUser, totals.ByGPU, totals.ByDay), Usage: "total all users' use, by user, gpu or day"},
		{Name: "timeline", Value: toggle(&o.timeline), Usage: "draw who held each GPU"},
		{Name: "month", Value: parsed("MONTH", &o.month, parseMonth), Usage: "for those, a month such as 2026-11, or 'last'"},
		{Name: "csv", Value: toggle(&o.csv), Usage: "print the totals as CSV"},
	}
}

func parseMonth(written string) (time.Time, error) {
	now := time.Now()
	if written == "last" {
		return usage.StartOfDay(now.Year(), now.Month()-1, 1, time.Local), nil
	}
	month, err := time.Parse("2006-01", written)
	if err != nil {
		return time.Time{}, errors.New("write a month such as " + now.Format("2006-01") + ", or 'last'")
	}
	start := usage.StartOfDay(month.Year(), month.Month(), 1, time.Local)
	if start.After(now) {
		return time.Time{}, errors.New("it has not begun")
	}
	return start, nil
}

// wanted reports whether the command line is about the accounts.
func (o *accountsOptions) wanted(in *invocation) bool {
	return in.given("by") || o.timeline || o.csv || in.given("month")
}

// check refuses the combinations that make no sense.
func (o *accountsOptions) check(in *invocation, asJSON bool) {
	view := "--by"
	if o.timeline {
		view = "--timeline"
	}
	machineReadable := asJSON || o.csv
	switch {
	case o.timeline && in.given("by"):
		in.fail(errors.New("give either --by or --timeline"))
	case o.timeline && machineReadable:
		in.fail(errors.New("--timeline is a picture; for JSON or CSV, give --by gpu or --by day"))
	case o.csv && !in.given("by"):
		in.fail(errors.New("--csv is for totals; add --by user, gpu or day"))
	case !o.timeline && !in.given("by"):
		in.fail(errors.New("--month is for the accounts; add --by user, or --timeline"))
	case o.csv && asJSON:
		in.fail(errors.New("give either --json or --csv"))
	case in.given("month") && in.given("since"):
		in.fail(errors.New("give either --since or --month"))
	case len(in.args) > 0:
		in.fail(fmt.Errorf("%s covers all users' jobs, and takes no %q", view, in.args[0]))
	}
	for _, name := range []string{"last", "failed"} {
		if in.given(name) {
			in.fail(fmt.Errorf("--%s is for the list of your own runs, and not for %s", name, view))
		}
	}
}

func (o *accountsOptions) period(in *invocation, since time.Duration, now time.Time) usage.Period {
	switch {
	case in.given("month"):
		next := usage.StartOfDay(o.month.Year(), o.month.Month()+1, 1, time.Local)
		return usage.Period{From: o.month, To: slices.MinFunc([]time.Time{next, now}, time.Time.Compare)}
	case in.given("since"):
		return usage.Period{From: now.Add(-since), To: now}
	}
	return usage.Period{From: now.Add(-defaultPeriod), To: now}
}

func (o *accountsOptions) run(in *invocation, since time.Duration, asJSON bool) (exit, error) {
	o.check(in, asJSON)
	if err := in.usageError(); err != nil {
		return 0, err
	}
	books := openBooks(in.log)
	period := o.period(in, since, books.now)
	var err error
	if o.timeline {
		err = books.printTimeline(period)
	} else {
		err = o.printTotals(books, period, asJSON)
	}
	if err == nil && books.dir.Temporary {
		in.log.Info("accounts", "these records are in the state directory, and last only until a reboot")
		in.log.Hint("to keep those of later jobs: sudo install -d -m 1777 " + usage.SystemDir)
	}
	return exitOK, err
}

func (o *accountsOptions) printTotals(b books, period usage.Period, asJSON bool) error {
	adder := totals.NewAdder(o.by, period)
	if err := b.read(period, adder.Add); err != nil {
		return err
	}
	var here totals.Machine
	if o.by == totals.ByGPU {
		here = b.machine()
	}
	table := adder.Table(b.dir, here)
	switch {
	case asJSON:
		_, err := os.Stdout.Write(ui.JSON(table, true))
		return err
	case o.csv:
		return table.WriteCSV(os.Stdout)
	case len(table.Rows) == 0:
		b.sayEmpty()
		return nil
	}
	_, err := fmt.Print(table.Draw(totalsScreen()))
	return err
}

func totalsScreen() totals.Screen {
	s := screen()
	return totals.Screen{Width: s.Width, Colour: s.Colour}
}

// books are the sources of the accounts.
type books struct {
	log *ui.Log
	dir usage.Dir
	// state is as of now, which is before any record is read.
	state   ledger.State
	now     time.Time
	machine func() totals.Machine
}

func openBooks(log *ui.Log) books {
	ctx := context.Background()
	// A misspelt usage_dir would otherwise show as a lab at rest.
	for _, warning := range policy.Load(ctx).Warnings {
		log.Warn("policy", warning)
	}
	state, err := (&ledger.Ledger{Path: ledger.DefaultPath()}).Read()
	if err != nil {
		log.Warn("state", fmt.Sprintf("%v; running jobs count only as far as they are recorded", err))
	}
	return books{log: log, dir: usage.Locate(ctx), state: state, now: time.Now(), machine: sync.OnceValue(readMachine)}
}

// readMachine gives no GPUs if the driver does not. The records have names too.
func readMachine() totals.Machine {
	client := driver.Client{Timeout: namesPatience}
	defer client.Close()
	reading, _ := client.Read(context.Background(), driver.Query{})
	host, _ := os.Hostname()
	return totals.Machine{Host: host, GPUs: reading.GPUs}
}

func (b books) read(period usage.Period, visit func(usage.Run)) error {
	var live []usage.Run
	if len(b.state.Jobs) > 0 {
		live = usage.Live(b.state, placement.Snapshot{GPUs: b.machine().GPUs}, b.now)
	}
	problems, err := slowfs.Within(context.Background(), readPatience, func() (map[int]usage.Problems, error) {
		return b.dir.Read(period, live, visit)
	})
	if err != nil {
		return fmt.Errorf("cannot read the accounts in %s: %w", b.dir.Path, err)
	}
	for _, uid := range slices.Sorted(maps.Keys(problems)) {
		b.log.Warn("accounts", fmt.Sprintf("left out, of user %s in %s: %s", text.Safe(users.Name(uid)), b.dir.Path, problems[uid]))
	}
	return nil
}

func (b books) printTimeline(period usage.Period) error {
	timeline := totals.NewTimeline(period)
	if err := b.read(period, timeline.Add); err != nil {
		return err
	}
	if timeline.IsEmpty() {
		b.sayEmpty()
		return nil
	}
	_, err := fmt.Print(timeline.Draw(totalsScreen(), b.machine()))
	return err
}

func (b books) sayEmpty() { b.log.Info("accounts", "no use in that time is recorded in "+b.dir.Path) }
