package cli

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/internal/report/history"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/supervisor"
)

func (r *run) sayStart() {
	gpus := r.choice.GPUs
	if len(gpus) == 0 {
		log.Info("start", "no GPU is available; going ahead without one")
		return
	}
	least := gpus[0].Free
	for _, rating := range r.choice.Ratings {
		if slices.Contains(placement.UUIDs(gpus), rating.GPU.UUID) {
			least = min(least, rating.Available)
		}
	}
	about := models(gpus) + ", " + text.Bytes(least) + " free"
	if len(gpus) > 1 {
		about += " each"
	}
	if reserved := r.choice.Shares[0].Reserved; reserved > 0 && r.claim != nil {
		about += ", " + text.Bytes(reserved) + " reserved"
	}
	log.Info("start", fmt.Sprintf("using %s (%s)%s", placement.Describe(gpus...), about, r.target.suffix()))
	if len(r.command) == 0 {
		return
	}
	if program, works, ok := delegation(r.command); ok {
		log.Warn("daemon", program+" hands its work to a daemon outside the job, which gpurun cannot place, end or verify")
		log.Hint(works)
	}
}

// announce tells of what the supervisor does.
func (r *run) announce(e supervisor.Event) {
	switch e.Kind {
	case supervisor.Suspended:
		if len(r.choice.GPUs) > 0 {
			log.Warn("suspended", "the job is suspended, and its memory on "+placement.Describe(r.choice.GPUs...)+" stays held")
		}
	case supervisor.Interrupted:
		log.Warn("interrupted", "press Ctrl-C once more to kill the job")
	case supervisor.TimeUp:
		log.Warn("time-limit", "ending the job: it has run for its time limit of "+text.Duration(r.timeLimit))
	case supervisor.KeeperLost:
		log.Warn("keeper", "ending the job: its keeper process was killed")
	case supervisor.EndingLeftover:
		names := text.Tally(e.Names)
		if e.Count > len(e.Names) {
			names += ", ..."
		}
		log.Info("leftovers", fmt.Sprintf("ending %s (%s)", text.Count(e.Count, "leftover process", "leftover processes"), names))
	}
}

func failedByItself(result supervisor.Result) bool {
	byUser := []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGPIPE}
	return result.Cause == supervisor.Finished && result.Status != exitOK &&
		!slices.ContainsFunc(byUser, func(s syscall.Signal) bool { return code(result.Status) == 128+int(s) })
}

func describeStatus(result supervisor.Result) string {
	switch {
	case result.Err != nil:
		return "gave up on the job"
	case result.Status.Signaled():
		return "killed by " + signalName(result.Status.Signal())
	}
	return fmt.Sprintf("exit %d", result.Status.ExitStatus())
}

func signalName(s syscall.Signal) string {
	if name := unix.SignalName(s); name != "" {
		return name
	}
	return fmt.Sprintf("signal %d", s)
}

func (r *run) sayEnd(e ending) {
	if len(e.result.Kept) > 0 {
		log.Info("kept", "keeping "+listProcesses(e.result.Kept))
	}
	line := describeStatus(e.result) + " after " + text.Duration(e.lasted)
	if peak, known := history.Peak(r.report.GPUs); known {
		line += ", peak " + text.Bytes(peak)
	}
	if len(r.choice.GPUs) > 0 || e.verdict.Outcome == cleanup.Held {
		line += ", " + describeVerdict(r.choice.GPUs, e.verdict)
	} else if e.verdict.Outcome == cleanup.Unverified {
		line += "; " + text.List(e.verdict.Reasons, 3)
	}
	sayVerdict(line, e.verdict)
	// A script that starts its work with & returns at once.
	if len(e.result.Leftovers) > 0 && e.result.Status == exitOK && e.result.Cause == supervisor.Finished && !log.Quiet && e.lasted < 5*time.Second && isScript(r.command) {
		log.Hint("if the script starts its work with &, add --wait-children")
	}
}

func isScript(command []string) bool {
	return strings.HasSuffix(command[0], ".sh") || slices.Contains([]string{"sh", "bash", "dash", "zsh"}, filepath.Base(command[0]))
}

func describeVerdict(gpus []placement.GPU, v cleanup.Verdict) string {
	line := "memory " + map[cleanup.Outcome]string{cleanup.Freed: "freed", cleanup.Held: "still held", cleanup.Unverified: "unverified"}[v.Outcome]
	if len(gpus) > 0 && v.Outcome != cleanup.Held {
		line = placement.Describe(gpus...) + " " + line
	}
	switch {
	case len(v.Reasons) == 0:
		return line
	case v.Outcome == cleanup.Freed:
		return line + " (" + text.List(v.Reasons, 2) + ")"
	}
	return line + ": " + text.List(v.Reasons, 3)
}

func sayVerdict(line string, v cleanup.Verdict) {
	if v.Outcome == cleanup.Freed {
		log.Info("end", line)
		return
	}
	log.Warn("end", line)
	if v.Outcome == cleanup.Held {
		log.Hint("'gpurun status' shows what pins it; a process in state D may need an administrator")
	}
}

func listProcesses(processes []supervisor.Process) string {
	var names []string
	for _, p := range processes {
		names = append(names, fmt.Sprintf("%s (%d)", p.Name, p.ID.PID))
	}
	return text.List(names, 5)
}
