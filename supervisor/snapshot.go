package supervisor

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/service"
)

// A member is a process of the job, with what decides whether it gets a signal.
type member struct {
	proc.Stat
	signals   proc.Signals
	inSigwait bool
	shell     shellKind
	service   service.Kind
	holdsGPU  bool
	files     []proc.Descriptor

	// newSnapshot fills in the rest.
	parent      *member // nil for the top process and for orphans
	children    []*member
	holderBelow bool
}

// leadsToGPU reports whether m or a descendant has a GPU open.
func (m *member) leadsToGPU() bool { return m.holdsGPU || m.holderBelow }

// listens reports whether the program itself deals with s, by a handler, sigwait
// or signalfd.
func (m *member) listens(s unix.Signal) bool {
	return m.signals.Caught.Has(s) || m.signals.Blocked.Has(s) || m.inSigwait
}

func (m *member) ignores(s unix.Signal) bool { return m.signals.Ignored.Has(s) }

func (m *member) stdin() string {
	for _, file := range m.files {
		if file.Number == unix.Stdin {
			return file.Target
		}
	}
	return ""
}

func (m *member) holdsTerminalMaster() bool {
	return slices.ContainsFunc(m.files, func(file proc.Descriptor) bool {
		return file.Target == "/dev/ptmx" || file.Target == "/dev/pts/ptmx"
	})
}

// within reports whether m is ancestor, or descends from it.
func (m *member) within(ancestor *member) bool {
	for ; m != nil; m = m.parent {
		if m == ancestor {
			return true
		}
	}
	return false
}

// A snapshot is the job's process tree at about one moment.
type snapshot struct {
	members []*member // parents first
	roots   []*member
	holders []*member
}

// newSnapshot links members, of which parents must come first.
func newSnapshot(members []*member) snapshot {
	s := snapshot{members: members}
	byPID := make(map[int]*member, len(members))
	for _, m := range members {
		m.parent = byPID[m.Parent]
		byPID[m.PID] = m
		if m.parent == nil {
			s.roots = append(s.roots, m)
		} else {
			m.parent.children = append(m.parent.children, m)
		}
		if m.holdsGPU {
			s.holders = append(s.holders, m)
		}
	}
	for _, m := range slices.Backward(members) {
		if m.parent != nil && m.leadsToGPU() {
			m.parent.holderBelow = true
		}
	}
	return s
}

// readSnapshot looks closely at processes, of which parents must come first.
func readSnapshot(processes []proc.Stat, device string) snapshot {
	isParent := map[int]bool{}
	for _, p := range processes {
		isParent[p.Parent] = true
	}
	members := make([]*member, len(processes))
	for i, p := range processes {
		members[i] = readMember(p, device, isParent[p.PID])
	}
	return newSnapshot(members)
}

// readMember leaves out what cannot matter, since a job may have thousands of
// plain workers.
func readMember(p proc.Stat, device string, isParent bool) *member {
	m := &member{Stat: p}
	if p.State == hiddenState {
		return m
	}
	m.signals, m.service = proc.ReadSignals(p.PID), service.Of(p)
	m.files, _ = proc.Descriptors(p)
	m.holdsGPU = includeDevice(m.files, device)

	diesOfTERM := !m.listens(unix.SIGTERM) && !m.ignores(unix.SIGTERM)
	if isParent || !diesOfTERM {
		m.shell = readShellKind(m)
	}
	// While a thread is in sigwait, its mask does not show what it waits for.
	matters := isParent || m.holdsGPU || m.signals.Init
	if diesOfTERM && matters {
		m.inSigwait = strings.Contains(proc.WaitChannel(p.PID), "sigtimedwait")
	}
	return m
}

func includeDevice(files []proc.Descriptor, device string) bool {
	return device != "" && slices.ContainsFunc(files, func(file proc.Descriptor) bool {
		return strings.Contains(file.Target, device)
	})
}
