package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

func TestBorrowersYieldOnOddMachines(t *testing.T) {
	t.Parallel()
	for name, description := range map[string]string{
		"no process figures": "gpu Card total=24G memory=no-process-figures",
		"MIG":                "gpu Card total=48G\nmig 3g total=24G",
		"slow to release":    "release-delay 500ms\ngpu Card total=24G",
	} {
		t.Run(name, func(t *testing.T) {
			m := machine(t, description)
			m.Write("borrower", borrowerScript)
			b := borrow(m.With("SIZE=18G"), "-m 20G", "b")
			m.Write("b.status", "0")
			m.Run("gpurun -m 20G simjob alloc 20G").Exits(0).Says("borrower to save")
			b.Wait().Exits(0).Prints("^run 1")
		})
	}
}

func TestABorrowerYieldsToAJobInAnotherContainer(t *testing.T) {
	m := machine(t, "pids host\ngpu Card total=24G")
	m.NeedNamespaces()
	m.Write("borrower", borrowerScript)
	b := m.With("SIZE=18G").Start(rig.Container + "gpurun --preemptible ./borrower b")
	m.PID("b")
	m.Write("b.status", "0")
	m.Run(rig.Container + "gpurun -x simjob alloc 20G").Exits(0).Says("borrower to save")
	b.Wait().Exits(0).Prints("^run 1")
}

func TestABorrowerYieldsWithTheJobsInsideIt(t *testing.T) {
	ana, bo := lending(t, 2, "max_gpus = 1")
	ana.Write("sweep", `for n in 1 2; do gpurun -w ./borrower inner & done; wait`)
	b := ana.Start("gpurun --preemptible -n 2 sh sweep")
	ana.Ready("inner", 2)
	ana.Write("inner.status", "0")
	bo.Run("gpurun -x simjob alloc 23G").Exits(0)
	equal(t, "inner runs", strings.Count(b.Wait().Exits(0).Stdout, "run "), 4)
}

func TestABorrowerWithNoSizeYetKeepsItsRulesOverRestarts(t *testing.T) {
	ana, bo := lending(t, 1, `default_time_limit = "1h"`)
	b := borrow(ana.With("SIZE=6G"), "-m auto --log-format json", "b")
	ana.Write("b.status", "0")
	bo.Run("gpurun -x simjob").Exits(0)

	var events []string
	for line := range strings.Lines(b.Wait().Exits(0).Stderr) {
		message := rig.Decode[struct{ Event, Message string }](t, line)
		if message.Event == "start" {
			equal(t, "the rule is named", strings.Contains(message.Message, "default_time_limit"), true)
		}
		dependsOnTiming := slices.Contains([]string{"queued", "blocked", "verifying"}, message.Event)
		if !dependsOnTiming {
			events = append(events, message.Event)
		}
	}
	equal(t, "events", strings.Join(events, " "), "auto start yield yielded start end")
}
