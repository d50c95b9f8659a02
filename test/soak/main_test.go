//go:build soak

// Package soak runs thousands of random jobs, and counts broken promises.
package soak

import (
	"flag"
	"os"
	"testing"
	"time"

	"github.com/gpurun/gpurun/test/rig"
)

var (
	jobs = flag.Int("jobs", 200, "jobs for each kernel")
	seed = flag.Uint64("seed", 1, "of the jobs' plans")
)

// In a PID namespace of its own, the soak can reuse PIDs at will.
func TestMain(m *testing.M) { os.Exit(rig.MainContained(m)) }

func TestSoak(t *testing.T) {
	for _, kernel := range []string{"current", "old"} {
		t.Run(kernel+" kernel", func(t *testing.T) {
			m := rig.New(t, "")
			if kernel == "old" {
				m = m.OnOldKernel()
			}
			m.Need("zsh", "tini")
			s := soak{m: m, gpurun: "gpurun", patience: rig.Patience}
			s.run(*jobs, *seed)
			t.Log(s.summary())
			for _, fault := range s.faults[:min(len(s.faults), 10)] {
				t.Error(fault)
			}
			if s.outcomes["freed"] < *jobs/4 {
				t.Error("too few jobs got as far as a verdict for the soak to mean much")
			}
			if s.checkpoints < *jobs/20 {
				t.Error("too few trainers saved for the soak to mean much")
			}
		})
	}
}

// Each stand-in breaks one promise, around or instead of the real gpurun.
func TestEachCounterCanFire(t *testing.T) {
	for counter, script := range map[counter]string{
		survivors:       `while [ "$1" != simjob ]; do shift; done; exec "$@"`,
		bystanders:      `kill -USR1 $(cat "bystander.$(id -u)"); exec gpurun "$@"`,
		overbooked:      `for word; do shift; [ "$last" = simjob ] && set -- "$@" alloc 20G; set -- "$@" "$word"; last=$word; done; exec gpurun "$@"`,
		falseFreed:      `echo 'memory freed' >&2; exec simjob $(echo "$*" | grep -o 'ready took[.0-9]* alloc [0-9]*') daemon [ setsid hold ]`,
		staleClaims:     `mkdir -pm 1777 state; echo '{"version":9}' >state/claim.$$; chmod 644 state/claim.$$; exec gpurun "$@"`,
		hangs:           `trap '' TERM INT HUP; exec simjob hold`,
		droppedWaiters:  `echo '#1 in line' >&2; exit 125`,
		lostCheckpoints: `for word; do shift; [ "$last" = --grace ] && word=0; set -- "$@" "$word"; last=$word; done; exec gpurun "$@"`,
	} {
		t.Run(string(counter), func(t *testing.T) {
			s := soak{m: rig.New(t, ""), gpurun: "./broken", patience: time.Second}
			s.m.Write("broken", "#!/bin/sh\n"+script)
			if s.run(3*workers, *seed); s.counts[counter] == 0 {
				t.Errorf("it did not fire: %s", s.summary())
			}
		})
	}
}
