package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

// attempts returns "ended_by/why" for each attempt of an ended job.
func attempts(m *rig.Machine, id string) string {
	m.T.Helper()
	history := rig.Decode[struct {
		Runs []struct {
			Attempts []struct {
				EndedBy string `json:"ended_by"`
				Why     string `json:"why"`
			} `json:"attempts"`
		} `json:"runs"`
	}](m.T, m.Run("gpurun history --json "+id).Exits(0).Stdout)
	var all []string
	for _, a := range history.Runs[0].Attempts {
		all = append(all, a.EndedBy+"/"+a.Why)
	}
	return strings.Join(all, " ")
}

func TestRetryIsForFailuresAlone(t *testing.T) {
	m := unattended(t, "idle-4")
	m.Write("flaky", `echo "try $GPURUN_JOB_RESTARTS"; [ $GPURUN_JOB_RESTARTS = 1 ] || echo "OSError: Address already in use"; exit 3`)
	flaky := detach(m, "--retry 1 --report report sh flaky")
	limited := detach(m, "--retry 1 --time-limit 0.2s simjob hold")
	asked := detach(m, "--retry 1 simjob count INT got ready asked await-count exit 1")
	m.PID("asked")
	signal(launcherOf(m, asked), syscall.SIGINT)

	m.Run("gpurun await " + flaky).Exits(3)
	m.Run("gpurun logs " + flaky).Prints(`(?s)try 0.*--standalone.*exit 3 .*\(port-in-use\).*retry 1 of 1 in 1.*try 1`)
	equal(t, "only its own output counts", attempts(m, flaky), "itself/port-in-use itself/")
	equal(t, "the report has no cause", strings.Contains(m.Read("report"), `"why": null`), true)
	m.Run("gpurun await " + limited).Exits(124)
	equal(t, "at a limit", attempts(m, limited), "time-limit/time-limit")
	m.Run("gpurun await " + asked).Exits(1)
	equal(t, "after a signal", attempts(m, asked), "itself/")

	for _, gpus := range []string{"1", "0"} {
		endless := detach(m, "--retry 7 -n "+gpus+" false")
		m.Await("a pause", func() bool { return strings.Contains(m.Run("gpurun logs "+endless).Stdout, "retry 2 of") })
		m.Run("gpurun cancel " + endless).Exits(0)
		m.Run("gpurun history " + endless).Prints("cancelled")
	}
	m.Run("gpurun --retry 1 true").Exits(125).Says("--retry needs --detach")
	m.With("GPURUN_RETRY=2").Run("gpurun false").Exits(1).Omits("retry")
}

func TestAJobThatKeptItsWordIsRunAgain(t *testing.T) {
	m := unattended(t, "idle-1")
	const grows = " simjob alloc 1G ready small await go alloc 4G"
	honest := detach(m, "-m 10G"+grows)
	forbidden := detach(m, "-m 6G --retry 0"+grows)
	m.Ready("small", 2)
	greedy := detach(m, "-m 2G simjob alloc 21G ready greedy await done")
	m.PID("greedy")
	m.Write("go", "")

	m.Run("gpurun await " + forbidden).Exits(1)
	equal(t, "--retry 0", attempts(m, forbidden), "itself/gpu-oom")
	m.Await("it to queue again", func() bool { return len(m.Status().Queue) == 1 })
	m.Write("done", "")
	m.Run("gpurun await " + honest + " " + greedy).Exits(0)
	equal(t, "attempts", attempts(m, honest), "itself/gpu-oom itself/")
	m.Run("gpurun logs " + honest).Prints(`running it again on a GPU of its own, since a neighbour took`)

	tooBig := detach(m, "-m 10G simjob alloc 30G")
	m.Run("gpurun await " + tooBig).Exits(1)
	equal(t, "alone on its card", attempts(m, tooBig), "itself/gpu-oom")
}

func TestTheOverrunRuleEndsOnlyAHarmfulJob(t *testing.T) {
	m := unattended(t, "idle-1")
	m.Write("policy.toml", `overrun = "end"`)
	m = m.With("GPURUN_POLICY=" + m.Path("policy.toml"))
	m.Write("train", `exec simjob alloc $(cat size) await seen`)
	m.Write("size", "1G")
	teacher := m.Start("gpurun -m 1M sh train").Says("note: the job holds 1 GiB")
	m.Write("seen", "")
	teacher.Wait().Exits(0)
	rig.Must(t, os.Remove(m.Path("seen")))

	honest := detach(m, "-m 10G simjob alloc 1G ready honest await go alloc 8G")
	m.PID("honest")
	greedy := m.Start("gpurun -m 2G --report report simjob count TERM term alloc 8G await more alloc 12G await-count")
	greedy.Says("note: the job holds 8 GiB")
	m.Write("more", "")
	greedy.Wait().Exits(124).Says(`holds 20 GiB .* another job reserved \(overrun = "end" in `)
	equal(t, "ended_by", strings.Contains(m.Read("report"), `"ended_by": "overrun"`), true)
	equal(t, "SIGTERMs", lines(m, "term"), 1)

	m.Write("size", "20G")
	guessed := detach(m, "-m auto sh train")
	m.Await("it to queue again", func() bool { return len(m.Status().Queue) == 1 })
	m.Write("go", "")
	m.Write("seen", "")
	m.Run("gpurun await " + honest + " " + guessed).Exits(0)
	equal(t, "the neighbour", attempts(m, honest), "itself/")
	equal(t, "over a guess", attempts(m, guessed), "overrun/overrun itself/")
}

func TestACardThatFailsEveryJobIsPassedOver(t *testing.T) {
	root := machine(t, "gpu Card count=3\ngpu Card fault=ecc")
	ana, ben := root.AsNewUser(), root.AsNewUser()
	gate := detach(ana, "-n 4 simjob await queued")
	var ids []string
	for range 8 {
		ids = append(ids, detach(ana, "simjob alloc 1G ready started await go"))
	}
	ana.Write("queued", "")
	ana.Ready("started", 3)
	ana.Await("the mark", func() bool { return strings.Contains(ben.Run("gpurun status").Stdout, "GPU 3: failing for all") })
	ben.Run("gpurun true").Exits(75).Says("GPU 3 is failing|held exclusively")
	ana.Write("go", "")
	ana.Run("gpurun await " + gate + " " + strings.Join(ids, " ")).Exits(0)
	equal(t, "jobs that it failed", strings.Count(ana.Run("gpurun logs "+strings.Join(ids, " ")).Stdout, "again on another GPU"), 1)

	ben.Run("gpurun -n all printenv CUDA_VISIBLE_DEVICES").Prints("^0,1,2$").Says("skipping GPU 3, which is failing")
	ben.Run("gpurun doctor").Prints(`warn +GPU 3 +failing for all`)
	ben.Run("gpurun -d 3 simjob alloc 1G").Exits(1).Says("trying GPU 3").Says("marked as failing for all")
	root.Run("gpurun status --prometheus").Prints(`^gpurun_gpu_failing\{gpu="3".* 1$`).Prints(`^gpurun_gpu_failing\{gpu="2".* 0$`)
	root.Run("gpurun status").Prints(`next try in (1m|2m)`)
	ben.Run("gpurun clean --failing 3").Exits(125).Says("only root")

	root.Set("gpu Card count=4")
	ben.Run("gpurun -d 3 simjob alloc 1G").Exits(0)
	ana.Run("gpurun status").Omits("failing")
	ana.Run("gpurun -d 3 false").Exits(1).Omits("failing") // its errors are old ones
}

func TestALogMarksACardOnlyForItsUser(t *testing.T) {
	root := machine(t, "gpu Card\ngpu Card fault=ecc-uncounted")
	ana, ben := root.AsNewUser(), root.AsNewUser()
	holder := detach(ben, "-d 0 simjob await go")
	id := detach(ana, "simjob alloc 1G")
	ana.Await("the mark", func() bool { return strings.Contains(ana.Run("gpurun status").Stdout, "GPU 1: failing for ") })
	next := detach(ana, "printenv CUDA_VISIBLE_DEVICES")
	ben.Run("gpurun printenv CUDA_VISIBLE_DEVICES").Prints("^1$").Omits("failing")
	ben.Run("gpurun status").Omits("failing")

	root.Run("gpurun clean --failing 0-1").Exits(0).Says("cleared the marks on GPU 1")
	ana.Run("gpurun await " + next).Exits(0)
	ana.Run("gpurun logs " + next).Prints("^1$")
	ben.Write("go", "")
	ben.Run("gpurun await " + holder).Exits(0)
	ana.Run("gpurun await " + id).Exits(0)
	equal(t, "attempts", attempts(ana, id), "itself/bad-gpu itself/")

	everywhere := detach(ana, "simjob say 'uncorrectable ECC error' exit 1")
	ana.Run("gpurun await " + everywhere).Exits(1)
	ana.Run("gpurun logs " + everywhere).Prints("on two cards, so neither is marked")
	ana.Run("gpurun status").Omits("failing")
}

func TestOddMarksAreIgnored(t *testing.T) {
	m := machine(t, "gpu Card count=2")
	m.Run("gpurun true").Exits(0)
	mark := func(at, cause string, strikes int) string {
		return fmt.Sprintf(`{"version":1,"uuid":%q,"at":%q,"cause":%q,"for_all":true,"strikes":%d}`, m.Status().GPUs[1].UUID, at, cause, strikes)
	}
	const past = "2020-01-01T00:00:00Z"
	for name, content := range map[string]string{
		"future": mark("2999-01-01T00:00:00Z", "ecc", 1), "endless": mark(past, "ecc", 40), "negative": mark(past, "ecc", -1),
		"text": mark(past, "its own words", 1), "long": mark(past, "ecc", 1) + strings.Repeat(" ", 1000), "cut": "{",
	} {
		rig.Must(t, os.WriteFile(m.Path("state/health."+name), []byte(content), 0o644))
	}
	m.Write("writable", mark(past, "ecc", 1))
	m.Shell("cd state; mkfifo health.fifo; mkdir health.folder; ln -s ../writable health.link; cp -p ../writable health.writable").Exits(0)
	m.Run("gpurun printenv CUDA_VISIBLE_DEVICES").Prints("^1$").Omits("failing")

	rig.Must(t, os.WriteFile(m.Path("state/health.lapsed"), []byte(mark(past, "ecc", 7)), 0o644))
	m.Run("gpurun status").Prints("GPU 1: failing for all .*the next job tries it")
	m.Run("gpurun true").Exits(0).Says("trying GPU 1")
	m.Run("gpurun status").Omits("failing")
}
