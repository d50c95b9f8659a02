package status

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/health"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/sys/users"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// MarksOn returns the marks on a GPU that the caller is shown: those that bind it, and for
// root all. One for all users stands for the rest.
func MarksOn(uuid string, reports health.Reports) health.Reports {
	user := os.Geteuid()
	marks := reports.On(uuid).Marks().Where(func(r health.Report) bool { return r.Binds(user) || user == 0 })
	if i := slices.IndexFunc(marks, func(r health.Report) bool { return r.ForAll }); i >= 0 {
		return marks[i : i+1]
	}
	return marks
}

// DescribeMark returns "failing for ana (an uncorrectable ECC error); next try in 54s".
func DescribeMark(mark health.Report, now time.Time) string {
	whom, next := "all", "the next job tries it"
	if !mark.ForAll {
		whom = users.Name(mark.User)
	}
	if pause := mark.Until().Sub(now); pause > 0 {
		next = "next try in " + text.Duration(pause.Truncate(time.Second)+time.Second)
	}
	return fmt.Sprintf("failing for %s (%s); %s", whom, mark.Cause, next)
}

func (g *GPU) setMarks(reports health.Reports) {
	g.marks = MarksOn(g.UUID, reports)
	g.Failing = len(reports.On(g.UUID).For(os.Geteuid())) > 0
}

func (s Status) failingNotes(g GPU) []string {
	return lists.Map(g.marks, func(mark health.Report) string { return DescribeMark(mark, s.at) })
}

func (g GPU) countMarks(forAll bool) *int64 {
	return new(int64(len(g.marks.Where(func(r health.Report) bool { return r.ForAll == forAll }))))
}
