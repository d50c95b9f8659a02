package queue

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpurun/gpurun/internal/policy"
)

const closed = "[[gpus]]\ndevices = '0-1'\nusers = []\n"

func rulesIn(t *testing.T, content string) policy.Rules {
	t.Helper()
	path := filepath.Join(t.TempDir(), "policy.toml")
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	t.Setenv(policy.Variable, path)
	p := policy.Load(t.Context())
	equal(t, "mistakes", fmt.Sprint(p.Warnings), "[]")
	return p.For(0)
}

func under(rules policy.Rules) option    { return func(r *Request) { r.Rules = rules } }
func limit(d time.Duration) option       { return func(r *Request) { r.TimeLimit = d } }
func admitted(r *Request)                { r.Admitted = true }
func (l *lab) in(d time.Duration) string { return l.Now.Add(d).UTC().Format(time.RFC3339) }

func TestAWaiterKeepsItsPlaceWhateverTheRulesBecome(t *testing.T) {
	for content, want := range map[string]struct {
		hold  string
		isNew Action
	}{
		closed:                                 {SetAside, Wait},
		"max_gpus = 0":                         {OverShare, Refuse},
		"max_gpus = 1":                         {OverShare, Refuse},
		"max_time_limit = '1h'":                {OverTime, Refuse},
		"[[gpus]]\ndevices = 1\nusers = ['1']": {SetAside, Refuse},
		"[[gpus]]\ndevices = 1\nmax_time_limit = '1h'": {SetAside, Refuse},
	} {
		t.Run(content, func(t *testing.T) {
			rules := rulesIn(t, content)
			l := newLab(2)
			l.launch("running")
			first := l.launch("first", gpus(2), limit(2*time.Hour))
			first.Rules = rules
			decided(t, l.try(first), Wait, "")
			equal(t, "why it waits", l.Places()[0].Held(), want.hold)
			later := l.launch("later", gpus(2), limit(2*time.Hour), under(rules), admitted)
			decided(t, later.last, Wait, "")
			decided(t, l.launch("other", user(1), noWait).last, Start, "")
			l.end("running")
			l.end("other")

			l.Fault = errors.New("the driver is being replaced")
			l.after(time.Hour, first)
			equal(t, "wakes by itself", l.after(time.Hour, first).Until, time.Time{})
			l.Fault = nil

			first.Rules, later.Rules = policy.Rules{}, policy.Rules{}
			decided(t, l.try(later), Wait, "earlier jobs")
			l.try(first)
			equal(t, "order", l.drain(), "[running other first later]")
			decided(t, l.launch("new", gpus(2), limit(2*time.Hour), under(rules)).last, want.isNew, "")
		})
	}
}

func TestAQueueOutlastsMaintenanceThatOverruns(t *testing.T) {
	l := newLab(2)
	missing := driverError{errors.New("no driver")}
	early := l.launch("early", under(rulesIn(t, closed)))
	l.Fault = closedError{missing, "a rule"}
	late, mistaken := l.launch("late"), l.launch("mistaken")

	// The rule lapses, which a review finds without the driver.
	early.Rules, l.Fault = policy.Rules{}, nil
	early.last.Terms, _ = termsFor(l.View, early.Request, early.last.Terms)
	l.Fault = missing
	for _, x := range []*launch{early, late, mistaken, early, late, mistaken} {
		decided(t, l.after(time.Hour, x), Wait, "no driver")
	}

	l.Fault = errors.New("there is no GPU 9")
	decided(t, l.try(mistaken), Wait, "no GPU 9")
	decided(t, l.after(time.Hour, mistaken), Refuse, "no GPU 9")
	l.Fault = nil
	decided(t, l.try(early), Start, "")
	decided(t, l.try(late), Start, "")
}

func TestAWaiterThatStaysHeldDelaysOthersOnlyBriefly(t *testing.T) {
	l := newLab(2)
	l.launch("stays", under(rulesIn(t, closed)))
	freed := l.launch("freed", under(rulesIn(t, closed)))
	freed.Rules = policy.Rules{}
	decided(t, l.try(freed), Wait, "earlier jobs")
	decided(t, l.after(reopeningPatience, freed), Start, "")
}

func TestClosedCardsAreBusyForANewLaunch(t *testing.T) {
	l := newLab(2)
	rules := rulesIn(t, closed+"reason = 'new driver'")
	refused := l.after(secondLook, l.launch("hasty", under(rules), noWait))
	equal(t, "may try again", refused.Action == Refuse && mayFitLater(refused.Reason), true)
	equal(t, "reason", strings.Contains(refused.Terms.Behind(refusalOf(refused.Reason)), ": new driver"), true)
	decided(t, l.launch("huge", under(rules), gpus(3)).last, Refuse, "")
	decided(t, l.launch("no share", under(rules), quota(0)).last, Refuse, "you may have 0")
	alsoAnothers := rulesIn(t, "[[gpus]]\ndevices = '0-1'\nmax_time_limit = '1h'\n"+closed)
	decided(t, l.launch("too long", under(alsoAnothers)).last, Refuse, "may never have")
}

func TestBeforeARuleBeginsOnlyJobsThatLeaveInTimeStart(t *testing.T) {
	l := newLab(2)
	invited := "[[gpus]]\ndevices = '0-1'\nusers = ['0']\n"
	rules := rulesIn(t, invited+closed+"from = "+l.in(time.Hour)+"\nuntil = "+l.in(2*time.Hour))
	endless, long := l.launch("endless", under(rules)), l.launch("long", under(rules), limit(61*time.Minute))
	decided(t, endless.last, Wait, "yet")
	decided(t, long.last, Wait, "yet")
	decided(t, l.launch("short", under(rules), limit(59*time.Minute)).last, Start, "")
	lent := l.launch("borrower", under(rules), borrower)
	decided(t, lent.last, Start, "")

	late := l.launch("late", under(rules), gpus(2), limit(30*time.Minute))
	equal(t, "a promise that the rule would break", l.outlooks()["late"].StartsBy, time.Time{})
	l.after(31*time.Minute, late)
	equal(t, "once it is too late", late.last.Terms.Record.Want.Hold, SetAside)

	running := Result{Decision: lent.last, View: l.View}
	yields := func(r policy.Rules, in time.Duration) bool { return running.RuleToYieldTo(r, 0, l.Now.Add(in)) != "" }
	equal(t, "yields before, at and after", fmt.Sprint(yields(rules, 0), yields(rules, 30*time.Minute), yields(rules, 2*time.Hour)), "false true false")
	equal(t, "yields to a rule with no from", yields(rulesIn(t, closed), 0), false)

	l.end("short")
	l.end("borrower")
	l.Now = l.Now.Add(2 * time.Hour)
	for _, x := range []*launch{late, long, endless} {
		l.try(x)
	}
	l.Now = l.Now.Add(reopeningPatience)
	equal(t, "order", l.drain(), "[short borrower endless long late]")
}

func TestAWaiterWithNoProcessesLeftLetsOthersPassAndTriesAgain(t *testing.T) {
	l := newLab(1)
	l.launch("running", user(2))
	stuck := l.launch("stuck")
	l.launch("other", user(1))
	l.launch("last", user(3))
	l.end("running")
	for range 3 {
		l.Fault = fmt.Errorf("cannot start the job: %w", syscall.EAGAIN)
		d := l.after(LongOutage, stuck)
		decided(t, d, Wait, "cannot start")
		equal(t, "tries again", d.Until.After(l.Now), true)
	}
	l.Fault = nil
	equal(t, "why it waits", l.Places()[0].Held(), OutOfProcesses)
	l.settle()
	l.try(stuck)
	equal(t, "order", l.drain(), "[running other stuck last]")
}
