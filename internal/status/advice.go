package status

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/gpurun/gpurun/internal/holding"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// Reclaimable reports whether `gpurun clean` offers to end a holder.
func Reclaimable(h holding.Holder) bool {
	switch h.State {
	case holding.Leftover, holding.Suspect:
		return true
	case holding.Stopped:
		return !h.Resident
	}
	return false
}

// advice explains memory with no owner, and names the command that reclaims.
func (s Status) advice(user int) (lines []string) {
	for i, g := range s.GPUs {
		// The compute instances of one MIG instance all show the same memory.
		repeats := slices.ContainsFunc(s.GPUs[:i], func(earlier GPU) bool { return earlier.source.SharesMemory(g.source) })
		if g.Ownerless != nil && *g.Ownerless > 0 && !repeats {
			lines = append(lines, g.explainOwnerless())
		}
	}
	if s.policyBroken {
		lines = append(lines, "A mistake keeps the whole policy file from binding new jobs; see: gpurun doctor")
	} else if len(s.PolicyWarnings) > 0 {
		lines = append(lines, "The house rules have "+text.Count(len(s.PolicyWarnings), "mistake", "mistakes")+"; see: gpurun doctor")
	}
	if s.ForeignPIDs {
		lines = append(lines, "The driver gives the host's PIDs, which mean nothing in this container.")
	}

	mine := lists.Filter(s.holders, func(h holder) bool { return h.owner() == user && Reclaimable(h.Holder) })
	if len(mine) == 0 {
		return lines
	}
	command := "gpurun clean --yes"
	if slices.ContainsFunc(mine, func(h holder) bool { return h.State != holding.Leftover }) {
		command = "gpurun clean"
	}
	return append(lines, fmt.Sprintf("To reclaim the memory of %s of yours, run: %s", text.Count(len(mine), "process", "processes"), command))
}

func (g GPU) explainOwnerless() string {
	var pinning []string
	for _, p := range g.Processes {
		unlistedLeftover := p.State == holding.Leftover && p.Used == nil
		if p.State == holding.Suspect || unlistedLeftover {
			pinning = append(pinning, strconv.Itoa(p.PID))
		}
	}
	line := fmt.Sprintf("GPU %s: %s has no live owner", g.Label, text.Bytes(*g.Ownerless))
	if len(pinning) == 0 {
		return line + " in sight"
	}
	return line + "; probably pinned by " + text.List(pinning, 2)
}
