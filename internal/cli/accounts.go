package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/usage"
	"github.com/gpurun/gpurun/internal/usage/totals"
)

const (
	// defaultPeriod is what the accounts cover without --since.
	defaultPeriod = 30 * 24 * time.Hour
	// outsiders is said where no legend can say it.
	outsiders = "programs started without gpurun are not counted"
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
func (o *accountsOptions) check(in *invocation, asJSON bool) error {
	view := "--by"
	if o.timeline {
		view = "--timeline"
	}
	machineReadable := asJSON || o.csv
	switch {
	case o.timeline && in.given("by"):
		return errors.New("give either --by or --timeline")
	case o.timeline && machineReadable:
		return errors.New("--timeline is a picture; for JSON or CSV, give --by gpu or --by day")
	case o.csv && !in.given("by"):
		return errors.New("--csv is for totals; add --by user, gpu or day")
	case !o.timeline && !in.given("by"):
		return errors.New("--month is for the accounts; add --by user, or --timeline")
	case o.csv && asJSON:
		return errors.New("give either --json or --csv")
	case in.given("month") && in.given("since"):
		return errors.New("give either --since or --month")
	case len(in.args) > 0:
		return fmt.Errorf("%s covers all users' jobs, and takes no %q", view, in.args[0])
	}
	for _, name := range []string{"last", "failed"} {
		if in.given(name) {
			return fmt.Errorf("--%s is for the list of your own runs, and not for %s", name, view)
		}
	}
	return nil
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
	if err := o.check(in, asJSON); err != nil {
		return in.refuse(err)
	}
	books := totals.OpenBooks(in.log)
	period := o.period(in, since, books.Now)
	var err error
	if o.timeline {
		err = printTimeline(books, period, in.log)
	} else {
		err = o.printTotals(books, period, asJSON, in.log)
	}
	if err == nil && books.Dir.Temporary {
		in.log.Info("accounts", "these records are in the state directory, and last only until a reboot")
		in.log.Hint("to keep those of later jobs: sudo install -d -m 1777 " + usage.SystemDir)
	}
	return exitOK, err
}

func (o *accountsOptions) printTotals(b totals.Books, period usage.Period, asJSON bool, log *ui.Log) error {
	adder := totals.NewAdder(o.by, period)
	if err := b.Read(period, adder.Add); err != nil {
		return err
	}
	var here totals.Machine
	if o.by == totals.ByGPU {
		here = b.Machine()
	}
	table := adder.Table(b.Dir, here)
	if asJSON || o.csv {
		log.Info("accounts", outsiders)
	}
	switch {
	case asJSON:
		_, err := os.Stdout.Write(ui.JSON(table, true))
		return err
	case o.csv:
		return table.WriteCSV(os.Stdout)
	case len(table.Rows) == 0:
		sayNoUse(b, log)
		return nil
	}
	_, err := fmt.Print(table.Draw(ui.Stdout()))
	return err
}

func printTimeline(b totals.Books, period usage.Period, log *ui.Log) error {
	timeline := totals.NewTimeline(period)
	if err := b.Read(period, timeline.Add); err != nil {
		return err
	}
	if timeline.IsEmpty() {
		sayNoUse(b, log)
		return nil
	}
	_, err := fmt.Print(timeline.Draw(ui.Stdout(), b.Machine()))
	return err
}

func sayNoUse(b totals.Books, log *ui.Log) {
	log.Info("accounts", "no use in that time is recorded in "+b.Dir.Path+"; "+outsiders)
}
