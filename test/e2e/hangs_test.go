package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/test/rig"
)

// A disk is a small file system that can be frozen, as a dead NFS server freezes a
// home directory. It is mounted in a namespace of its own, and thaws with its test.
type disk struct {
	m    *rig.Machine
	path string
}

func newDisk(m *rig.Machine) disk {
	m.NeedNamespaces()
	m.Need("mkfs.ext4", "fsfreeze")
	m.Write("disk.sh", `truncate -s 4M image && mkfs.ext4 -q image && mkdir disk && mount -o loop image disk || exit
		simjob ready mounted await freeze; fsfreeze -f disk; simjob ready frozen await thaw; fsfreeze -u disk`)
	// The script is not the test's child, or it would be killed before the thaw.
	m.Run("setsid -f unshare --mount sh -c 'simjob mark disk.mark exec sh disk.sh; touch unmounted'")
	m.Await("the mount", func() bool { return m.Exists("mounted") || m.Exists("unmounted") })
	if m.Exists("unmounted") {
		m.T.Skip("cannot mount an image")
	}
	// Removing the test's directory detaches the disk, and nothing could thaw it then.
	m.T.Cleanup(func() {
		m.Write("freeze", "")
		m.Write("thaw", "")
		m.Await("the thaw", func() bool { return m.Exists("unmounted") })
	})
	return disk{m, fmt.Sprintf("/proc/%d/root%s", rig.Parent(m.PID("mounted")), m.Path("disk"))}
}

func (d disk) freeze() {
	d.m.Write("freeze", "")
	d.m.PID("frozen")
}

// awaitStuckWrite waits until a write of gpurun's sleeps on the frozen disk.
func awaitStuckWrite(m *rig.Machine, p *rig.Process) {
	m.Await("a write to hang", func() bool {
		children := proc.Descendants(proc.Living([]proc.ID{p.ID}), nil)
		return slices.ContainsFunc(children, func(s proc.Stat) bool { return s.State == 'D' && s.Name == "gpurun" })
	})
}

func TestAFrozenHomeDoesNotHoldUpTheExit(t *testing.T) {
	m := machine(t, "idle-1")
	home := newDisk(m)
	m = m.With("HOME=" + home.path)
	m.Run("gpurun true").Exits(0)
	home.freeze()
	// The pipe shows that nothing which is stuck holds the caller's descriptors.
	m.Shell(`gpurun -v -x -m auto echo ran 2>&1 | cat`).Exits(0).Prints("^ran$").Prints("not in the history: its file system does not answer")
	equal(t, "claims", len(m.Records("claim")), 0)
}

func TestASignalIsHeardWhileTheReportHangs(t *testing.T) {
	m := machine(t, "idle-1")
	slow := newDisk(m)
	m.Run("ln -s " + slow.path + " slow")
	late := m.Start("gpurun --report slow/late simjob ready top await go exit 3")
	m.PID("top")
	slow.freeze()

	early := m.Start("gpurun --report slow/early touch ran")
	m.Write("go", "")
	for _, p := range []*rig.Process{early, late.Says("exit 3 after")} {
		awaitStuckWrite(m, p)
		p.Signal(syscall.SIGTERM)
	}
	early.Wait().DiesOf(syscall.SIGTERM).Says("the job was not started")
	late.Wait().Exits(3).Says("cannot write the report slow/late: its file system does not answer")
	equal(t, "ran", m.Exists("ran"), false)
}

func TestCtrlZWhileAWriteHangs(t *testing.T) {
	t.Parallel()
	for name, variable := range map[string]string{"accounts": "GPURUN_USAGE_DIR", "history": "XDG_STATE_HOME"} {
		t.Run(name, func(t *testing.T) {
			m := machine(t, card)
			slow := newDisk(m)
			m.Run("mkdir " + slow.path + "/records").Exits(0)
			slow.freeze()
			term := m.With(variable + "=" + slow.path + "/records").Prompt("bash")
			term.Enter("gpurun simjob ready top await go")
			m.PID("top")
			awaitStuckWrite(m, term.Process)
			term.Type(rig.CtrlZ)
			term.Expect("Stopped")
			m.Write("go", "")
			term.Enter("fg")
			term.Expect("memory freed")
		})
	}
}

func TestCtrlSLosesNoLines(t *testing.T) {
	const ctrlS, ctrlQ = "\x13", "\x11"
	m := machine(t, "idle-1")
	term := m.Terminal("gpurun -x --report r simjob ready top await go")
	m.PID("top")
	term.Type(ctrlS)
	m.Await("output to stop", func() bool {
		return m.Run(fmt.Sprintf("dd if=machine of=/proc/%d/fd/2 oflag=nonblock,append conv=notrunc status=none", term.PID)).Code != 0
	})
	m.Write("go", "")
	m.Await("the report", func() bool { return m.Exists("r") })
	m.Run("gpurun -x true").Exits(0)
	// Longer than a pipe's reader is waited for.
	equal(t, "it gave up", term.Ends(6*time.Second), false)
	equal(t, "the line came early", strings.Contains(term.Output(), "memory freed"), false)
	term.Type(ctrlQ)
	term.Expect("memory freed")
	term.Wait().Exits(0)
}
