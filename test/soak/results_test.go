//go:build soak

package soak

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/test/rig"
)

// honestJob takes a token and how many times it fails. Its last act is to record its
// success, under its token and its ID.
const honestJob = `simjob sleep 20ms || exit
echo >>tries.$1
[ $(wc -l <tries.$1) -gt $2 ] || exit 3
touch ok.$1 ok.$GPURUN_JOB_ID`

// verdicts counts what gpurun has said of jobs, against their own records.
type verdicts struct{ successes, failures, falseSuccesses int }

func (v verdicts) String() string {
	return fmt.Sprintf("%d successes and %d failures were reported: %d false successes", v.successes, v.failures, v.falseSuccesses)
}

// An author is a user who keeps using the same two names, with a small disk for a home.
type author struct {
	sweep
	verdicts
	home   string
	tokens int
}

func (a *author) hear(success bool, tokens ...string) {
	unfinished := slices.ContainsFunc(tokens, func(token string) bool { return !a.m.Exists("ok." + token) })
	switch {
	case !success:
		a.failures++
	case unfinished:
		a.falseSuccesses++
	default:
		a.successes++
	}
}

// launch returns the job's token, and what gpurun printed.
func (a *author) launch(options string) (token, id string) {
	a.tokens++
	token = fmt.Sprint(a.m.UID, "-", a.tokens)
	r := a.m.Run(fmt.Sprintf("%s -m 1G --grace 0.2 %s sh honest %s %d", a.gpurun, options, token, pick(a.random, 0, 0, 0, 1, 2)))
	return token, strings.TrimSpace(r.Stdout)
}

func (a *author) fillDisk() { a.m.Run("dd if=/dev/zero bs=64k count=256 of=" + a.home + "/fill") }

func (a *author) ask(name string, tokens []string) {
	a.hear(a.m.Run(a.gpurun+" await "+name).Code == 0, tokens...)
	a.hear(a.m.Run(a.gpurun+" -m 1G --after "+name+" true").Code == 0, tokens...)
}

// round is one batch under a name, with mishaps, and then its requeue.
func (a *author) round() {
	name := pick(a.random, "train", "prep")
	var tokens []string
	if a.random.IntN(5) == 0 {
		a.fillDisk()
		token, _ := a.launch("--name " + name)
		tokens = append(tokens, token)
	} else {
		for range 1 + a.random.IntN(3) {
			token, id := a.launch("--detach --name " + name)
			tokens = append(tokens, token)
			if a.random.IntN(8) == 0 {
				a.kill(id)
			}
		}
		if a.random.IntN(5) == 0 {
			a.fillDisk()
		}
	}
	a.ask(name, tokens)
	_ = os.Remove(a.home + "/fill")
	a.m.Run(a.gpurun + " requeue --failed")
	a.ask(name, tokens)
	a.m.Run("gpurun await --all")
}

func (a *author) readHistory() {
	type run struct{ ID, Name string }
	listed := func(options string) []run {
		return rig.Decode[struct{ Runs []run }](a.m.T, a.m.Run(a.gpurun+" history --json "+options).Stdout).Runs
	}
	failed := listed("--failed")
	for _, r := range listed("") {
		if r.Name != "" {
			a.hear(!slices.Contains(failed, r), r.ID)
		}
	}
}

func soakResults(m *rig.Machine, gpurun string, rounds int, seed uint64) (all verdicts) {
	m.Set(healthy)
	m.Write("honest", honestJob)
	var authors []*author
	var running sync.WaitGroup
	for n := range users {
		a := &author{sweep: sweep{m: m.AsNewUser(), gpurun: gpurun, random: rand.New(rand.NewPCG(seed, uint64(n)))}}
		a.home = m.Path(fmt.Sprint("home", a.m.UID))
		rig.Must(m.T, os.Mkdir(a.home, 0o700))
		rig.Must(m.T, unix.Mount("none", a.home, "tmpfs", 0, fmt.Sprint("size=16M,uid=", a.m.UID)))
		m.T.Cleanup(func() { _ = unix.Unmount(a.home, unix.MNT_DETACH) })
		authors = append(authors, a)
		running.Go(func() {
			for range rounds / users {
				a.round()
			}
			a.readHistory()
		})
	}
	running.Wait()
	for _, a := range authors {
		all = verdicts{all.successes + a.successes, all.failures + a.failures, all.falseSuccesses + a.falseSuccesses}
	}
	return all
}

func TestSoakOfResults(t *testing.T) {
	got := soakResults(rig.New(t, ""), "gpurun", max(*jobs/8, 8*users), *seed)
	t.Log(got)
	if got.falseSuccesses > 0 || got.successes == 0 || got.failures == 0 {
		t.Error("a failure passed for a success, or only one kind of result was reported")
	}
}

// Each stand-in lies in one of the three places.
func TestTheCounterOfFalseSuccessesCanFire(t *testing.T) {
	for name, script := range map[string]string{
		"await":   `[ "$1" != await ] || { gpurun "$@"; exit 0; }`,
		"after":   `[ "$3" != --after ] || exit 0`,
		"history": `[ "$3" != --failed ] || { echo '{}'; exit; }`,
	} {
		t.Run(name, func(t *testing.T) {
			m := rig.New(t, "")
			m.Write("broken", "#!/bin/sh\n"+script+"\n"+`exec gpurun "$@"`)
			if got := soakResults(m, "./broken", 4*users, *seed); got.falseSuccesses == 0 {
				t.Errorf("it did not fire: %s", got)
			}
		})
	}
}
