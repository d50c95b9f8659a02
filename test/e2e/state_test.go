package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/test/rig"
)

const firstUUID = "GPU-9e3779b1-51b0-4000-8000-000000000000"

// record is a claim in some version of the format.
func record(version int, id string, launcher proc.ID, more string) string {
	return fmt.Sprintf(`{"version":%d,"id":%q,"since":"2026-01-02T03:04:05Z","scope":{"boot":%q,"pid_namespace":%d},`+
		`"launcher":{"pid":%d,"start":%d},"gpus":[{"uuid":%q,"reserved_bytes":%d}]%s}`,
		version, id, proc.Here().Boot, proc.Here().Namespace, launcher.PID, launcher.Start, firstUUID, 4*gib, more)
}

// plant puts a file in the state directory as the machine's user. A live one is
// locked, as by a launcher. It arrives whole, since a waiter may be sweeping there.
func plant(m *rig.Machine, name, content string, live bool) {
	f, err := os.CreateTemp(m.Path(""), "planted")
	rig.Must(m.T, err)
	_, err = f.WriteString(content)
	rig.Must(m.T, err)
	rig.Must(m.T, f.Chmod(0o644))
	if m.UID != 0 {
		rig.Must(m.T, f.Chown(m.UID, m.UID))
	}
	if live {
		m.T.Cleanup(func() { _ = f.Close() })
		rig.Must(m.T, unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}))
	} else {
		rig.Must(m.T, f.Close())
	}
	rig.Must(m.T, os.Rename(f.Name(), m.Path("state/"+name)))
}

func TestStoredClaimsAreHonoured(t *testing.T) {
	m := machine(t, "gpu Card total=24G")
	m.Run("gpurun true").Exits(0)
	plant(m, "claim.a", record(1, "a", proc.ID{PID: 1}, ""), true)
	plant(m, "claim.b", record(3, "b", proc.ID{PID: 1}, `,"novelty":[1]`), true)
	plant(m, "claim.c", record(1, "c", proc.ID{PID: 1}, ""), false)
	plant(m, "claim.d", record(3, "d", proc.ID{PID: 1}, ""), false)
	equal(t, "available", *m.Status().GPUs[0].Available, 16*gib)
	equal(t, "records", fmt.Sprint(m.Records("claim")), "[claim.a claim.b claim.d]")
}

func TestJunkInTheStateDirectory(t *testing.T) {
	m := machine(t, "idle-4")
	users := twoUsers(m)
	me := users[0]
	me.Start("gpurun -x -d 3 simjob await go").Says("using")
	enqueue(me, "-d 3 true")
	m.Await("a poller", func() bool { return len(m.Records("poller")) == 1 })
	poller := m.Records("poller")[0]
	m.Write("outside", "precious")

	good := record(1, "a", proc.ID{PID: 1}, "")
	for _, kind := range []string{"claim", "wait", "note", "wake", "passed", "ended", "mark", "order", "draft", "served", "poller"} {
		for i, content := range []string{
			"", good[:40], strings.Repeat("[", 60000), "\x1b[2J", strings.Replace(good, "4294967296", "-1", 1),
			record(1, "\x1b[2J", proc.ID{PID: -1}, ""), record(99, "n", proc.ID{}, `,"want":{"count":1}`),
			record(2, "w", proc.ID{}, `,"want":{"count":999999999}`), record(1, "loop", proc.ID{}, `,"within":"loop"`),
		} {
			plant(users[1], fmt.Sprintf("%s.%d", kind, 100+i), content, true)
			plant(users[i%2], fmt.Sprintf("%s.%d", kind, 200+i), content, false)
		}
		plant(users[1], kind+".300", "", true)
		rig.Must(t, os.Truncate(m.Path("state/"+kind+".300"), 1<<40))
		rig.Must(t, unix.Mkfifo(m.Path("state/"+kind+".301"), 0o666))
		rig.Must(t, os.Mkdir(m.Path("state/"+kind+".302"), 0o777))
		rig.Must(t, os.Symlink(m.Path("outside"), m.Path("state/"+kind+".303")))
		rig.Must(t, os.Symlink("/dev/zero", m.Path("state/"+kind+".304")))
	}
	plant(users[1], "order.281474976710655", good, true)
	for _, name := range []string{poller, fmt.Sprint("served.", me.UID)} {
		rig.Must(t, os.Symlink(m.Path("outside"), m.Path("link")))
		rig.Must(t, os.Rename(m.Path("link"), m.Path("state/"+name)))
	}

	last := enqueue(me, "-d 3 true")
	me.Run("gpurun -m 2G true").Exits(0).Says("cannot read")
	me.Run("gpurun status").Exits(0).Omits("\x1b")
	me.Run("gpurun clean --yes").Exits(0)
	me.Run("gpurun doctor").Exits(0)
	m.Write("go", "")
	last.Wait().Exits(0)
	equal(t, "the file outside", m.Read("outside"), "precious")
}

func TestOtherUsersDeadRecordsDoNotSlowOrBlockALaunch(t *testing.T) {
	m := machine(t, "idle-4")
	users := twoUsers(m)
	users[0].Run("gpurun true").Exits(0)
	for i := range 1100 {
		plant(users[1], fmt.Sprint("claim.", i), "", false)
		rig.Must(t, os.Truncate(m.Path(fmt.Sprint("state/claim.", i)), 64<<10))
	}
	users[0].Run("gpurun -x true").Exits(0)
}

func TestForgedRecordsGetNobodySignalled(t *testing.T) {
	m := machine(t, "idle-1")
	users := twoUsers(m)
	me, forger := users[0], users[1]
	me.Run("gpurun true").Exits(0)
	victim := bystander(me).ID
	note := func(id string) string {
		return fmt.Sprintf(`{"id":%q,"processes":[{"pid":%d,"start":%d}]}`, id, victim.PID, victim.Start)
	}

	plant(forger, "claim.a", record(1, "a", proc.ID{}, ""), false)
	plant(forger, "note.a", note("a"), false)
	plant(me, "claim.b", record(1, "b", proc.ID{}, ""), false)
	plant(forger, "note.b", note("b"), false)
	// The right user, but the PID has gone to another process, or the boot is over.
	plant(me, "claim.c", record(1, "c", proc.ID{}, ""), false)
	plant(me, "note.c", strings.Replace(note("c"), `"start":`, `"start":9`, 1), false)
	plant(me, "claim.d", strings.Replace(record(1, "d", proc.ID{}, ""), proc.Here().Boot, "earlier", 1), false)
	plant(me, "note.d", note("d"), false)
	me.Run("gpurun clean --yes").Exits(0).Says("nothing to clean")

	plant(forger, "claim.e", record(1, "e", victim, ""), true)
	me.Run("gpurun cancel --all").Exits(0)
	plant(me, "claim.f", record(1, "f", victim, ""), true)
	me.Run("gpurun cancel --all").Exits(125).Says("left alone")
}

func TestTheStateDirectoryIsDeleted(t *testing.T) {
	m := machine(t, "idle-1")
	running := m.Start("gpurun -x simjob alloc 1G ready top await go")
	m.PID("top")
	waiter := enqueue(m, "true")
	deleteState(m)
	m.Await("both to write their records again", func() bool { return len(m.Records("claim", "wait")) == 2 })
	m.Run("gpurun true").Exits(75)
	m.Write("go", "")
	running.Wait().Exits(0)
	waiter.Wait().Exits(0)
	info, err := os.Stat(m.Path("state"))
	rig.Must(t, err)
	equal(t, "mode", info.Mode(), os.ModeDir|os.ModeSticky|0o777)
}

// deleteState removes the state directory in one step. The emptied directory stays under
// another name, since a gpurun that had it open may still write there.
func deleteState(m *rig.Machine) {
	rig.Must(m.T, os.Rename(m.Path("state"), m.Path("gone")))
	entries, err := os.ReadDir(m.Path("gone"))
	rig.Must(m.T, err)
	for _, entry := range entries {
		rig.Must(m.T, os.RemoveAll(m.Path("gone/"+entry.Name())))
	}
}

func suspend(m *rig.Machine, p *rig.Process) {
	p.Signal(syscall.SIGSTOP)
	m.Await("gpurun to stop", func() bool { return stopped(p.PID) })
}

// A suspended gpurun stands for one whose next look at its claim is far off.
func TestADeletedClaimStillKeepsWaitersOff(t *testing.T) {
	m := machine(t, "idle-1")
	users := twoUsers(m)
	running := users[0].Start("gpurun -m 20G simjob ready top await go")
	m.PID("top")
	waiter := enqueue(users[1], "-m 20G touch ran")
	suspend(m, running)
	deleteState(m)
	if waiter.Ends(12 * time.Second) { // its heartbeat, the time for renewals, and a poll
		t.Fatalf("it did not wait:\n%s", waiter.Stderr())
	}
	running.Signal(syscall.SIGCONT)
	m.Write("go", "")
	waiter.Wait().Exits(0)
}

func TestANewLaunchFindsItsUsersDeletedClaims(t *testing.T) {
	m := machine(t, "idle-1")
	running := m.Start("gpurun -m 20G simjob ready top hold")
	m.PID("top")
	suspend(m, running)
	rig.Must(t, os.RemoveAll(m.Path("state")))
	m.Run("gpurun -m 20G true").Exits(75)
	m.Run("gpurun -m 2G true").Exits(0)
	m.Run("gpurun -m 20G true").Exits(75)
}

func TestAStateDirectoryThatDockerMade(t *testing.T) {
	m := machine(t, card+" count=2")
	m.NeedNamespaces()
	as := func(user *rig.Machine) string {
		return fmt.Sprintf("setpriv --reuid=%d --regid=%[1]d --clear-groups", user.UID)
	}
	users := twoUsers(m)
	// /tmp is private too, with links to the machine's directory and the binaries.
	m.Write("script", fmt.Sprintf(`set -e
		mount -t tmpfs -o mode=755 none /run
		mkdir -m 755 /run/gpurun /run/old
		mount --bind /tmp /run/old
		mount -t tmpfs none /tmp
		for entry in /run/old/*; do ln -s $entry /tmp/; done
		rm -f /tmp/gpurun
		unset GPURUN_STATE_DIR
		set +e
		%[1]s gpurun -d 0 -m 20G simjob ready top await go &
		simjob await top
		%[2]s gpurun -d 0 -m 20G true; echo $?
		gpurun -d 0 -m 20G true; echo $?
		stat -c %%a /run/gpurun
		until ls /run/gpurun/claim.* >/dev/null 2>&1; do sleep 0.05; done
		%[2]s gpurun -d 0 -m 20G true; echo $?
		touch go; wait`, as(users[0]), as(users[1])))
	m.With("GPURUN_HISTORY=off").Run("unshare --mount timeout 50 sh script").Exits(0).Prints(`^75\n75\n1777\n75$`).Omits("without a reservation")
}

func TestAnUnusableStateDirectory(t *testing.T) {
	for name, setup := range map[string]string{
		"a file":    "touch state",
		"read-only": "mkdir state && mount -t tmpfs -o ro none state",
		"full":      "mkdir state && mount -t tmpfs -o size=4k none state && head -c 4096 /dev/zero >state/filler",
	} {
		t.Run(name, func(t *testing.T) {
			m, prefix := machine(t, card+" used=20G"), "sh -c"
			if strings.Contains(setup, "mount") {
				m.NeedNamespaces()
				prefix = "unshare --mount sh -c"
			}
			p := m.Start(prefix + " '" + setup + "; gpurun -m 2G true; echo $?; gpurun -x true; echo $?; gpurun doctor | grep -c ^warn..state; gpurun -w -m 9G true'")
			p.Says("in line")
			m.Set(card)
			p.Wait().Exits(0).Prints(`^0\n125\n1$`).Says("without a reservation").Says("without a place in the queue").Omits("reserved")
		})
	}
}
