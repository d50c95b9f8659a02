package supervisor

import (
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
)

// Bare, the job would share the foreground with the rest of the caller's group: a
// script, or a pipeline. In a group of its own it has the terminal or they do.
// Signals from the terminal can be relayed to them, but if one of them reads it,
// the kernel stops them all, and the user's shell says "Stopped". So the job has
// the terminal from its start only if none is likely to. Otherwise it gets it when
// it first touches it.

// settlePatience bounds the wait for a shell to finish starting a pipeline.
const settlePatience = 250 * time.Millisecond

// keyReaders open the terminal for keys or passwords, whatever their stdin is.
var keyReaders = []string{
	"less", "more", "most", "pager", "bat", "batcat", "delta", "lnav", "moar", "moor", "ov", "fzf", "vipe",
	"vi", "vim", "vim.basic", "vim.tiny", "nvim", "view", "nano", "sudo", "su", "doas", "ssh", "gpg",
}

// isFreeForJob reports whether the job is to have the terminal from its start.
func (t *terminal) isFreeForJob() bool {
	switch {
	case !t.isOurs():
		return false
	case isAloneInGroup() || t.cannotBeAskedFor():
		return true
	case wasIgnored(unix.SIGINT):
		return false // a script's &, after which the script goes on
	case unix.Getpgrp() == 0 || !proc.Usable() || t.stopsWriters():
		return false // the group's members cannot be seen, or may not even print
	default:
		return settledGroup().canSpareTerminal()
	}
}

// isAloneInGroup is true for a plain command at a prompt.
func isAloneInGroup() bool {
	return unix.Getpgrp() == os.Getpid() && !slices.ContainsFunc([]int{unix.Stdin, unix.Stdout, unix.Stderr}, isPipeOrSocket)
}

func isPipeOrSocket(fd int) bool {
	var file unix.Stat_t
	err := unix.Fstat(fd, &file)
	kind := file.Mode & unix.S_IFMT
	return err == nil && slices.Contains([]uint32{unix.S_IFIFO, unix.S_IFSOCK}, kind)
}

// cannotBeAskedFor reports whether the job would read the terminal with SIGTTIN
// ignored, as inside bash's $(...). Its reads would then fail, and not stop it.
func (t *terminal) cannotBeAskedFor() bool {
	_, err := unix.IoctlGetTermios(unix.Stdin, unix.TCGETS)
	return err == nil && wasIgnored(unix.SIGTTIN)
}

// A group is the rest of the caller's process group.
type group struct {
	ancestors  []proc.Stat
	neighbours []proc.Stat // less those that a script put in the background
	starting   bool        // a shell is still at work, so more may come or change
}

// settledGroup waits until each neighbour has become the program that it will be.
func settledGroup() group {
	deadline := time.Now().Add(settlePatience)
	for {
		g := readGroup()
		if !g.starting || time.Now().After(deadline) {
			return g
		}
		time.Sleep(time.Millisecond)
	}
}

// readGroup looks only below the caller's ancestors, up to the shell that made the
// group. Parents are read first, so one that sleeps has all its children.
func readGroup() (g group) {
	self, _ := proc.ReadStat(os.Getpid())
	var highest []proc.Stat
	for p := range proc.Lineage(self.Parent) {
		if p.Session != self.Session {
			break
		}
		highest = []proc.Stat{p}
		g.starting = g.starting || isBusyShell(p)
		if p.Group != self.Group {
			break
		}
		g.ancestors = append(g.ancestors, p)
	}
	irrelevant := func(p proc.Stat) bool { return p.Group != self.Group || p.PID == self.PID || isInBackground(p) }
	for _, p := range proc.Descendants(highest, irrelevant) {
		isAncestor := slices.ContainsFunc(g.ancestors, func(a proc.Stat) bool { return a.ID == p.ID })
		if !isAncestor {
			g.neighbours = append(g.neighbours, p)
			g.starting = g.starting || isBusyShell(p)
		}
	}
	return g
}

func isBusyShell(p proc.Stat) bool { return p.State != 'S' && !p.Stopped() && isShell(p) }

func isInBackground(p proc.Stat) bool {
	if !proc.SignalSet(p.Ignored).Has(unix.SIGINT) {
		return false
	}
	files, _ := proc.Descriptors(p)
	return slices.Contains(files, proc.Descriptor{Number: unix.Stdin, Target: "/dev/null"})
}

func (g group) canSpareTerminal() bool {
	for _, ancestor := range g.ancestors {
		if !g.waitsForUs(ancestor) {
			return false
		}
	}
	return !g.starting && !slices.ContainsFunc(g.neighbours, mayUseTerminal)
}

// waitsForUs reports whether an ancestor will do nothing until the caller has ended.
func (g group) waitsForUs(ancestor proc.Stat) bool {
	sleepsIn := proc.WaitChannel(ancestor.PID)
	if isShell(ancestor) {
		// Some kernels do not say.
		return slices.Contains([]string{"do_wait", "0", ""}, sleepsIn) || strings.Contains(sleepsIn, "sigsuspend")
	}
	// xargs -P waits in the same way, for any of several.
	hasOthers := slices.ContainsFunc(g.neighbours, func(p proc.Stat) bool { return p.Parent == ancestor.PID })
	return sleepsIn == "do_wait" && ancestor.Threads == 1 && !hasOthers
}

func mayUseTerminal(p proc.Stat) bool {
	// There is no telling what a shell will run next.
	if slices.Contains(keyReaders, p.Name) || isShell(p) {
		return true
	}
	files, readable := proc.Descriptors(p)
	return !readable || slices.ContainsFunc(files, func(file proc.Descriptor) bool {
		return !file.Output && isTerminalPath(file.Target)
	})
}
