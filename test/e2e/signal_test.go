package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpurun/gpurun/test/rig"
)

func TestDiesOfTheJobsSignal(t *testing.T) {
	m := machine(t, "idle-1")
	for name, s := range map[string]syscall.Signal{
		"KILL": syscall.SIGKILL, "INT": syscall.SIGINT, "QUIT": syscall.SIGQUIT, "ABRT": syscall.SIGABRT, "SEGV": syscall.SIGSEGV, "USR1": syscall.SIGUSR1,
	} {
		m.Run("gpurun --report r simjob raise " + name).DiesOf(s).Says("killed by SIG" + name)
		equal(t, "exit_code", m.Report("r").ExitCode, 128+int(s))
	}
}

func TestATrainerCheckpointsWithItsWorkers(t *testing.T) {
	const trainer = "simjob block TERM fork [ count TERM hit ready worker await asked ready answer hold ] " +
		"ready top await-signal TERM ready asked await answer sleep 300ms ready saved"
	for name, command := range map[string]string{"directly": trainer, "under a script": "sh -c '" + trainer + "; true'"} {
		t.Run(name, func(t *testing.T) {
			m := machine(t, "idle-1")
			p := m.Start("gpurun " + command)
			worker := m.PID("worker")
			m.PID("top")
			p.Signal(syscall.SIGTERM)
			m.PID("answer")
			p.Signal(syscall.SIGTERM) // a second one changes nothing
			m.PID("saved")
			signal(worker, syscall.SIGKILL)
			p.Wait().Says("memory freed")
		})
	}
}

func TestEachLeftoverGetsOneSIGTERMOnceItsParentIsGone(t *testing.T) {
	m := machine(t, "idle-1")
	m.Run("gpurun --grace 2 --report r simjob fork [ count TERM parent fork [ count TERM child ready up hold ] hold ] await up").
		Exits(0).Says(`ending 2 leftover processes \(simjob x2\)`)
	equal(t, "SIGTERMs to the orphan", lines(m, "parent"), 1)
	equal(t, "SIGTERMs to its child", lines(m, "child"), 0)
	equal(t, "leftovers reported", len(m.Report("r").Leftovers), 2)
}

func TestAStoppedLeftoverCanRunItsHandler(t *testing.T) {
	m := machine(t, "idle-1")
	p := m.Start("gpurun simjob fork [ setsid block TERM ready up raise STOP await-signal TERM ready handled ] await go")
	m.Await("the stop", func() bool { return stopped(m.PID("up")) })
	m.Write("go", "")
	p.Wait().Exits(0)
	equal(t, "handled", m.Exists("handled"), true)
}

func TestWarningSignalsGoToTheTopProcessOnly(t *testing.T) {
	m := machine(t, "idle-1")
	p := m.Start("gpurun --grace 0 simjob fork [ ready child hold ] count USR1 one count USR2 two ready top await go")
	child := m.PID("child")
	m.PID("top")
	p.Signal(syscall.SIGUSR1)
	p.Signal(syscall.SIGUSR2)
	m.Await("both signals", func() bool { return lines(m, "one") == 1 && lines(m, "two") == 1 })
	equal(t, "the child lives", alive(child), true)
	m.Write("go", "")
	p.Wait().Exits(0)
	equal(t, "signals", lines(m, "one")+lines(m, "two"), 2)
}

func TestInterruptsToGpurunsGroupReachTheJobsOnceAndStartNoTimer(t *testing.T) {
	m := machine(t, "idle-1")
	p := m.Start("gpurun --grace 0 simjob count INT got count QUIT got count HUP got fork [ ready up hold ] ready up await go")
	m.Ready("up", 2)
	for i, s := range []syscall.Signal{syscall.SIGINT, syscall.SIGINT, syscall.SIGINT, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGHUP} {
		rig.Must(t, syscall.Kill(-p.PID, s))
		m.Await("both to get it", func() bool { return lines(m, "got") >= 2*(i+1) })
	}
	m.Write("go", "")
	p.Wait().Exits(0)
	equal(t, "signals", lines(m, "got"), 12)
}

func TestNohup(t *testing.T) {
	for _, line := range []string{"nohup gpurun simjob count HUP got", "gpurun nohup simjob"} {
		t.Run(line, func(t *testing.T) {
			m := machine(t, "idle-1")
			p := m.Start(line + " count USR1 after ready top await go")
			m.PID("top")
			p.Signal(syscall.SIGHUP)
			p.Signal(syscall.SIGUSR1)
			m.Await("a later signal", func() bool { return lines(m, "after") == 1 })
			m.Write("go", "")
			p.Wait().Exits(0)
			equal(t, "hang-ups", lines(m, "got"), 0)
		})
	}
	t.Run("without", func(t *testing.T) {
		m := machine(t, "idle-1")
		p := m.Start("gpurun --grace 0.2 simjob mark job daemon [ setsid alloc 1G ready up hold ] hold")
		m.PID("up")
		p.Signal(syscall.SIGHUP)
		p.Wait().DiesOf(syscall.SIGHUP).Says("memory freed")
		equal(t, "a survivor", m.Lives("job"), false)
	})
}

func TestTheJobInheritsWhatItWouldBare(t *testing.T) {
	m := machine(t, "idle-1")
	for _, setup := range []string{
		"exec",
		"exec simjob ignore HUP ignore INT ignore QUIT ignore TERM block USR1 block TERM exec",
		"trap '' PIPE CHLD TSTP TTOU; umask 027; ulimit -Sn 300; ulimit -Sc 1; exec",
		"exec 0<&- 3<machine 4</dev/null 5</dev/null 6</dev/null 9</dev/null 200</dev/zero; exec",
	} {
		for _, look := range []string{
			"grep -E '^(Sig(Blk|Ign)|Umask)' /proc/self/status", "cat /proc/self/limits", "ls /proc/self/fd",
			`printf '[%s]' '' 'a b' $'\xff\n' --help -- -m`,
		} {
			bare := m.Shell(setup + " env " + look).Exits(0).Stdout
			equal(t, setup+" "+look, m.Shell(setup+" gpurun env "+look).Exits(0).Stdout, bare)
		}
	}
	equal(t, "stdin", m.Shell("echo through | gpurun cat").Stdout, "through\n")
	added := m.Shell(`export ODD=$'\xff'; diff <(env | sort) <(gpurun env | sort) | grep -av '^. _=' | grep -ao '^[<>] [A-Z_]*'`).Stdout
	equal(t, "environment", added, "> CUDA_DEVICE_ORDER\n> CUDA_VISIBLE_DEVICES\n> GPURUN_JOB_GPU_COUNT\n> GPURUN_JOB_GPU_UUIDS\n> GPURUN_JOB_ID\n")
	m.Run(`gpurun sh -c 'read -r pid _ _ _ group _ </proc/$$/stat; [ $pid = $group ]'`).Exits(0)
}

func TestABlockedSignalStillReachesTheJob(t *testing.T) {
	m := machine(t, "idle-1")
	p := m.Start("simjob block USR1 exec gpurun simjob ready top await-signal USR1 exit 4")
	m.PID("top")
	p.Signal(syscall.SIGUSR1)
	p.Wait().Exits(4)
}

func TestAClosedOrFullPipeDoesNotStopTheCleanUp(t *testing.T) {
	m := machine(t, "idle-1")
	const job = "gpurun --grace 0.2 --report r simjob mark job daemon [ setsid alloc 1G ready up hold ] "
	m.Shell(job + "await up await go 2>&1 | { head -1; exec <&-; touch go; }").Exits(0)
	equal(t, "a survivor", m.Lives("job"), false)
	equal(t, "verdict", *m.Report("r").Memory, "freed")

	m.Run("rm r").Exits(0)
	m.StartShell(strings.Replace(job, "gpurun", "gpurun --time-limit 0.5", 1) + "exec yes 2>&1 | simjob hold")
	m.Await("the report", func() bool { return m.Exists("r") })
	equal(t, "a survivor", m.Lives("job"), false)
}

func TestAnUploaderGetsAMomentToFinish(t *testing.T) {
	m := machine(t, "idle-1")
	bystander(m)
	p := m.Start("gpurun simjob mark job daemon [ setsid ready uploader await go sleep 300ms ] daemon [ setsid name lingerer ready up hold ] await go")
	uploader, lingerer := m.PID("uploader"), m.PID("up")
	began := time.Now()
	m.Write("go", "")
	m.Await("the upload", func() bool { return !alive(uploader) })
	uploading := time.Since(began)
	m.Await("the other's end", func() bool { return !alive(lingerer) })
	equal(t, "the uploader had its time", uploading >= 300*time.Millisecond, true)
	equal(t, "the other had a second", time.Since(began) > time.Second, true)

	r := p.Wait().Exits(0).Says(`leftover.*lingerer`)
	// A slow machine may hold the uploader up until it is a leftover too.
	if uploading < time.Second {
		r.Says(`ending 1 leftover process \(lingerer\)`)
	}
	equal(t, "a survivor", m.Lives("job"), false)
}

func TestAJanitorOutlivesTheWorkersBriefly(t *testing.T) {
	const grace, janitorsTime = 500 * time.Millisecond, 250 * time.Millisecond
	m := machine(t, "idle-1")
	m.Write("job", `trap '' TERM; simjob ready up hold | { echo $BASHPID >janitor; read -r _; : >tidied; } & simjob await go`)
	p := m.Start(fmt.Sprintf("gpurun --grace %v bash job", grace))
	m.PID("up")
	janitor := m.PID("janitor")
	m.Await("it to read its pipe", func() bool { return asleep(janitor) })
	began := time.Now()
	m.Write("go", "")
	m.Await("its end", func() bool { return !alive(janitor) })
	// A slow machine may not run it in the time that it has.
	if lasted := time.Since(began); !m.Exists("tidied") && lasted < grace+janitorsTime {
		t.Errorf("the janitor was killed after %v", lasted)
	}
	p.Wait().Exits(0)
}

func TestKeep(t *testing.T) {
	m := machine(t, "idle-1")
	r := m.Run("gpurun -x --grace 1 --keep /usr/bin/cache --keep other --report r simjob " +
		"daemon [ name cache fork [ ready child hold ] ready kept hold ] mark job " +
		"daemon [ name cache alloc 1G ready up hold ] daemon [ name other fork [ alloc 1G ready up2 hold ] hold ] " +
		"await kept await child await up await up2")
	r.Exits(0).Says(fmt.Sprintf(`keeping cache \(%d\)`, m.PID("kept"))).Says("memory freed")
	equal(t, "a daemon with a GPU lives", m.Lives("job"), false)
	m.Run("gpurun -x true").Exits(0)
	equal(t, "the kept daemon lives", alive(m.PID("kept")) && alive(m.PID("child")), true)
}

func TestWaitChildren(t *testing.T) {
	m := machine(t, "idle-1")
	p := m.Start("gpurun --wait-children --grace 0 sh -c 'simjob await go ready finished & simjob ready top; exit 5'")
	top := m.PID("top")
	m.Await("the script to end", func() bool { return !alive(top) })
	m.Run("gpurun -x true").Exits(75)
	m.Write("go", "")
	p.Wait().Exits(5).Omits("leftover")
	equal(t, "finished", m.Exists("finished"), true)

	m.Run("gpurun --wait-children --time-limit 0.3 --grace 0.2 simjob mark job fork [ hold ]").Exits(124)
	equal(t, "a survivor", m.Lives("job"), false)
	m.Run("gpurun --grace 0.2 sh -c 'simjob hold &'").Exits(0).Says("add --wait-children")
}

func TestSIGINTSkipsTheRestOfTheCleanUp(t *testing.T) {
	m := machine(t, "release-delay 500s\n"+rig.Description("idle-1"))
	p := m.Start("gpurun --grace 500 --verify-timeout 500 simjob mark job fork [ ignore TERM ignore INT alloc 1G ready up hold ] await up")
	p.Says("ending 1 leftover").Signal(syscall.SIGINT)
	p.Wait().Exits(0).Says("unverified: the wait was interrupted")
	equal(t, "a survivor", m.Lives("job"), false)

	p = m.Start("gpurun --verify-timeout 500 simjob alloc 1G")
	p.Says("Ctrl-C skips").Signal(syscall.SIGINT)
	p.Wait().Exits(0).Says("unverified: the wait was interrupted")
}

func TestAJobThatStopsOrKillsItsOwnGroup(t *testing.T) {
	m := machine(t, "idle-1")
	m.Run("gpurun --grace 0.2 simjob mark job daemon [ setsid ready up hold ] await up exec sh -c 'kill -9 0'").DiesOf(syscall.SIGKILL)
	equal(t, "a survivor", m.Lives("job"), false)
	m.Run("gpurun --time-limit 0.3 sh -c 'kill -STOP 0'").Exits(124).Says("killed by SIGTERM")
}

// The parent-death signal follows the thread that forked, which Go may retire.
func TestTheJobOutlivesGpurunsThreads(t *testing.T) {
	m := machine(t, "idle-1")
	p := m.Start("gpurun --warm-up 0.3 simjob count WINCH got alloc 100M ready top await go")
	m.PID("top")
	for i := range 200 {
		p.Signal(syscall.SIGWINCH)
		m.Await("the signal", func() bool { return lines(m, "got") > i })
	}
	m.Write("go", "")
	p.Wait().Exits(0)
}

func TestHelpersDoNotAnswerToAKillByName(t *testing.T) {
	m := machine(t, "idle-1")
	p := m.Start("gpurun simjob ready secret hold")
	m.PID("secret")
	for _, helper := range []string{"job-keeper", "job-witness", "nvml-probe"} {
		m.Run(fmt.Sprintf("cat /proc/%d/cmdline", p.Child(helper).PID)).Omits("gpurun|secret")
	}
	m.Run(fmt.Sprintf("ls -l /proc/%d/fd", m.PID("secret"))).Omits("nvidia|state|socket")
}

func TestAKeptDaemonIsNoLeftoverWhenGpurunIsKilled(t *testing.T) {
	m := machine(t, "idle-1")
	p := m.Start("gpurun --keep cache simjob daemon [ name cache ready kept hold ] await kept fork [ mark job ready last hold ] mark job hold")
	kept, last := m.PID("kept"), m.PID("last")
	m.Await("the last process to be recorded", func() bool {
		notes := m.Records("note")
		return len(notes) == 1 && strings.Contains(m.Read("state/"+notes[0]), fmt.Sprintf(`"pid":%d,`, last))
	})
	p.Signal(syscall.SIGKILL)
	m.Await("the GPU to be idle", func() bool { return m.Run("gpurun -x true").Code == 0 })
	equal(t, "the daemon lives", alive(kept), true)
}
