package supervisor

import (
	"slices"

	"github.com/gpurun/gpurun/internal/sys/proc"
)

// maxStaggered bounds the descriptors that a script's endless loop can cost.
const maxStaggered = 256

// staggered are the commands that ran while the script slept, as in
// `for seed in 1 2; do train & sleep 30; done`. The shell reaps one that ends before it
// does, and tells nobody.
type staggered []watched

type watched struct {
	proc.Stat
	exit proc.Exit
}

func (s staggered) has(p proc.Stat) bool {
	return slices.ContainsFunc(s, func(w watched) bool { return w.ID == p.ID })
}

func (s *staggered) add(commands []proc.Stat) {
	for _, p := range commands {
		if len(*s) < maxStaggered && !s.has(p) {
			*s = append(*s, watched{p, proc.WatchExit(p.ID)})
		}
	}
}

func (s *staggered) forget(unwanted func(proc.Stat) bool) {
	*s = slices.DeleteFunc(*s, func(w watched) bool {
		if unwanted(w.Stat) {
			w.exit.Close()
			return true
		}
		return false
	})
}

// reaped lists those that are not even zombies any more.
func (s staggered) reaped() (list []proc.Stat) {
	for _, w := range s {
		if _, exists := w.ID.Stat(); !exists {
			list = append(list, w.Stat)
		}
	}
	return list
}
