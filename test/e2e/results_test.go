package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

// awaitEnd waits for a job without being shown its result.
func awaitEnd(m *rig.Machine, id string) {
	m.T.Helper()
	m.Await("the end of "+id, func() bool {
		return len(stored(m, "history/*-"+id+"-*.json")) > 0 && len(stored(m, "live/"+id+".json")) == 0
	})
}

func TestANameMeansItsWholeBatch(t *testing.T) {
	m := unattended(t, "idle-4")
	m.Write("run", `echo $SEED >>ran; [ $SEED = 2 ] || [ -e mended ] || exit 3`)
	awaitEnd(m, detach(m.With("SEED=1"), "--name sweep sh run"))
	awaitEnd(m, detach(m.With("SEED=2"), "--name sweep sh run"))
	for range 2 {
		m.Run("gpurun await sweep").Exits(3).Omits("passing over")
		m.Run("gpurun await --all").Exits(3)
		m.Run("gpurun --after sweep touch followed").Exits(75)
	}
	m.Write("mended", "")
	m.Run("gpurun requeue --failed").Exits(0).Prints(`\A\w{8}\n\z`)
	m.Run("gpurun await sweep").Exits(0).Omits(".")
	equal(t, "seeds", m.Read("ran"), "1\n2\n1\n")
	equal(t, "followed", m.Exists("followed"), false)
}

func TestACorrectedJobReplacesItsFailure(t *testing.T) {
	m := unattended(t, "idle-4")
	broken := detach(m, "--name train sh -c 'echo broken >result; exit 3'")
	m.Run("gpurun await train").Exits(3)
	detach(m, "--name train sh -c 'echo good >result'")
	for _, command := range []string{"await train", "await --all", "--after train true", "requeue --failed"} {
		m.Run("gpurun " + command).Exits(0).Says("passing over 1 failed job.*" + broken)
	}
	equal(t, "the result", m.Read("result"), "good\n")
}

func TestARefusalIsNotAnEarlierNamesakesSuccess(t *testing.T) {
	m := unattended(t, "idle-1")
	for words, status := range map[string]int{
		"no-such-program": 127, "-n 9 true": 125, "--detach no-such-program": 127, "--detach -n 9 true": 125, "-n 9 --each n=1,2 true {n}": 125,
	} {
		m.Run("gpurun --name prep true").Exits(0)
		m.Run("gpurun --name prep --dry-run no-such-program").Exits(125)
		m.Run("gpurun await prep").Exits(0)
		m.Run("gpurun --name prep " + words).Exits(status)
		m.Run("gpurun await prep").Exits(status)
		m.Run("gpurun --after prep true").Exits(75)
		equal(t, "requeued", m.Run("gpurun requeue --failed").Stdout, "")
	}

	detach(m, "--name loop simjob await go")
	m.Run("gpurun --name loop --detach mistyped").Exits(127)
	m.Write("go", "")
	m.Run("gpurun await loop").Exits(0)
}

func TestAFollowerKeepsToItsOwnPrerequisite(t *testing.T) {
	m := unattended(t, "idle-4")
	m.Run("gpurun --name train true").Exits(0)
	awaitEnd(m, detach(m, "--name prep test -e mended"))
	m.Run("gpurun --detach --name train --after prep touch trained").Exits(75)
	m.Run("gpurun --after train touch evaluated").Exits(75)
	m.Shell("mkdir other && cd other && gpurun --name prep true").Exits(0)
	m.Run("gpurun requeue --failed").Says(`\(prep\) is queued again`)
	m.Run("gpurun await train").Exits(75)
	equal(t, "a follower ran", m.Exists("trained") || m.Exists("evaluated"), false)
	m.Write("mended", "")
	m.Run("gpurun requeue --failed").Exits(0)
	m.Run("gpurun await train").Exits(0)
	equal(t, "trained", m.Exists("trained"), true)
}

func TestAResultThatCannotBeStoredIsNoSuccess(t *testing.T) {
	m := machine(t, "idle-1")
	m.NeedNamespaces()
	for disk, spoil := range map[string]string{"full": "head -c 1M /dev/zero >small/fill", "read-only": "mount -o remount,ro small"} {
		m.Write("script", `mkdir -p small && mount -t tmpfs -o size=64k none small && export XDG_STATE_HOME=$PWD/small
			gpurun --name a/prep true
			`+spoil+`
			gpurun --name a/prep sh -c 'exit 3'
			gpurun await a/prep; echo "at once: $?"
			mount -o remount,rw,size=2M small
			gpurun await 'a*'; echo "with room: $?"
			gpurun --name a/prep true
			gpurun await a/prep; echo "`+disk+`: $?"`)
		m.Run(rig.Container + "sh script").Prints(`\Aat once: 3\nwith room: 3\n` + disk + `: 0$`)
	}
}

func TestFollowersAreCancelledAndNotFailed(t *testing.T) {
	m := unattended(t, "idle-1")
	t.Cleanup(func() { m.Run("gpurun cancel --all") })
	m.Shell(`set -e; gpurun --detach --name running simjob hold; gpurun --detach --name 0 true
		for i in $(seq 12); do gpurun --detach --name $i --after running --after $((i / 4)) true; done`).Exits(0)
	m.Run("gpurun cancel --all").Exits(0).Says("13 queued jobs")
	for _, r := range storedRuns(m, "") {
		equal(t, r.Name+" is cancelled", r.Cancelled, true)
	}
	m.Run("gpurun requeue --failed").Exits(0).Says("no detached job")
}

func TestARequeueStaysInTheHistoryThatItCameFrom(t *testing.T) {
	m := unattended(t, "idle-1")
	m.Shell(`set -e; export XDG_STATE_HOME=$PWD/old; umask 077
		gpurun --detach --name quiet --output out test -e mended
		gpurun --detach --name loud sh -c 'echo ran | tee -a runs; test -e mended'
		gpurun await --all || mv old new
		rm out; touch mended; umask 022; export XDG_STATE_HOME=$PWD/new
		gpurun logs loud
		for i in 1 2 3; do gpurun requeue --failed; gpurun await --all; done
		stat -c %a out`).Exits(0).Prints("^ran$").Prints("^600$")
	equal(t, "runs", m.Read("runs"), "ran\nran\n")
	equal(t, "the old place", m.Exists("old"), false)
}

func TestRootCreatesNothingInAnothersHome(t *testing.T) {
	user := unattended(t, "idle-1")
	home := fmt.Sprint("home", user.UID)
	user.Run("mkdir " + home).Exits(0)
	root := user.With()
	root.UID = 0
	for range 2 {
		root.Shell("gpurun doctor; gpurun history; gpurun await --all; gpurun requeue --failed; gpurun logs; gpurun true").Exits(0)
		root.Run("gpurun --detach true").Exits(125).Says("sudo -H")
		root.Run("gpurun --detach --output " + home + "/log true").Exits(125).Says("sudo -H")
		root.Run("find " + home + " -user root").Omits(".")
		awaitEnd(user, detach(user, "false"))
	}
}

func TestLogsGoesOnPastAMissingLog(t *testing.T) {
	m := unattended(t, "idle-4")
	for _, name := range strings.Fields("lr-1 lr-2") {
		awaitEnd(m, detach(m, "--name "+name+" --output "+name+" echo "+name))
	}
	rig.Must(t, os.Remove(m.Path("lr-1")))
	m.Run("gpurun logs 'lr-*'").Exits(125).Says(`log of job \w+ \(lr-1\)`).Prints("^lr-2$")
}
