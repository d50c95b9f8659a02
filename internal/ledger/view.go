package ledger

import (
	"fmt"
	"hash/fnv"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/placement"
)

// Claims returns the claims as placement takes them, with each process that the
// driver lists given to the nearest job above it.
func (s State) Claims(snapshot placement.Snapshot) []placement.Claim { return s.claims(snapshot, "") }

// claims leaves out other Slurm steps' claims for a launcher inside one: Slurm
// has already decided who shares what.
func (s State) claims(snapshot placement.Snapshot, slurm string) []placement.Claim {
	var claims []placement.Claim
	keepers := map[proc.ID]int{}
	noted := map[int]int{}
	for i, e := range slices.Concat(s.Jobs, s.Abandoned) {
		if slurm != "" && e.Slurm != slurm {
			continue
		}
		c := placement.Claim{
			ID: e.ID, Within: e.Within, User: e.User, Exclusive: e.Exclusive, Settled: e.Note.Settled,
			Opaque: snapshot.ForeignPIDs || !e.Scope.Local(), Abandoned: i >= len(s.Jobs),
		}
		for _, share := range e.Shares {
			c.Shares = append(c.Shares, placement.Share(share))
		}
		if !c.Opaque && !c.Abandoned {
			keepers[e.Keeper] = len(claims)
			for _, p := range e.Note.Processes {
				noted[p.PID] = len(claims) // nested jobs come later, and win
			}
		}
		claims = append(claims, c)
	}
	if len(keepers) == 0 {
		return claims
	}

	done := map[int]bool{}
	for _, g := range snapshot.GPUs {
		claims = blurred(claims, g)
		for _, p := range g.Processes {
			if done[p.PID] {
				continue
			}
			done[p.PID] = true
			if at, ok := owner(p.PID, keepers, noted); ok {
				claims[at].PIDs = append(claims[at].PIDs, p.PID)
			}
		}
	}
	return claims
}

// blurred marks the claims on a GPU that gives no figures for its processes.
func blurred(claims []placement.Claim, g placement.GPU) []placement.Claim {
	unknown := func(p placement.Process) bool { return p.Bytes == placement.Unknown }
	if g.Listed && !slices.ContainsFunc(g.Processes, unknown) {
		return claims
	}
	for i, c := range claims {
		if slices.ContainsFunc(c.Shares, func(s placement.Share) bool { return s.UUID == g.UUID }) {
			claims[i].Opaque = true
		}
	}
	return claims
}

func owner(pid int, keepers map[proc.ID]int, noted map[int]int) (int, bool) {
	visible := false
	for p := range proc.Lineage(pid) {
		visible = true
		if at, ok := keepers[p.ID]; ok {
			return at, true
		}
	}
	// Under hidepid, and for a process that has died, there is only the job's word.
	at, ok := noted[pid]
	return at, ok && !visible
}

// A line is a queue of its own: the waiters inside one job, or one Slurm step.
type line struct{ slurm, within string }

func (s State) line(slurm, within string) line {
	if !slices.ContainsFunc(s.Jobs, func(e Entry) bool { return e.ID == within }) {
		within = ""
	}
	return line{slurm, within}
}

func (s State) lines() map[line][]placement.Waiter {
	lines := map[line][]placement.Waiter{}
	for _, e := range s.Queue {
		l := s.line(e.Slurm, e.Within)
		r := e.Request()
		r.Within = l.within
		lines[l] = append(lines[l], placement.Waiter{ID: e.ID, User: e.User, Since: e.Since, Request: r, Served: s.served[e.User], Asleep: e.Asleep})
	}
	return lines
}

// A Place is a waiter's position in its queue, from 1, and its answer.
type Place struct {
	Entry
	Number int
	Turn   placement.Turn
}

// Places schedules every queue, and returns the waiters in order.
func (s State) Places(snapshot placement.Snapshot) []Place {
	byID := make(map[string]Entry, len(s.Queue))
	for _, e := range s.Queue {
		byID[e.ID] = e
	}
	var places []Place
	for l, waiters := range s.lines() {
		for i, turn := range placement.Schedule(snapshot, s.claims(snapshot, l.slurm), waiters, "") {
			places = append(places, Place{Entry: byID[turn.ID], Number: i + 1, Turn: turn})
		}
	}
	slices.SortFunc(places, func(a, b Place) int {
		if a.Number != b.Number {
			return a.Number - b.Number
		}
		return a.Since.Compare(b.Since)
	})
	return places
}

// view names the set of GPUs in a snapshot. Containers may see different ones.
func view(snapshot placement.Snapshot) string {
	h := fnv.New32a()
	_, _ = h.Write([]byte(strings.Join(placement.UUIDs(snapshot.GPUs), ",")))
	return fmt.Sprintf("%08x", h.Sum32())
}
