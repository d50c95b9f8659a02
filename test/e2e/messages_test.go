package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

func TestNoStaleReport(t *testing.T) {
	m := machine(t, "idle-1")
	m.Run("ln -s r link")
	for _, name := range []string{"r", "link", "link"} {
		m.Run("gpurun --report " + name + " true").Exits(0)
		equal(t, "exit_code", m.Report("r").ExitCode, 0)
		m.Run("rm -f top")
		p := m.Start("gpurun --report " + name + " simjob ready top hold")
		m.PID("top")
		p.Signal(syscall.SIGKILL)
		p.Wait()
		equal(t, "the earlier report stands", m.Exists("r"), false)
	}

	m.NeedNamespaces()
	m.Write("fill", `mkdir small && mount -t tmpfs -o size=16k none small && gpurun --report small/r true &&
		gpurun --report small/r sh -c 'cat /dev/zero >small/junk'; ls -A small`)
	m.Run("unshare --mount sh fill").Says("cannot write the report small/r: no space left").Prints(`\Ajunk\n\z`)
}

func TestIntruder(t *testing.T) {
	for options, says := range map[string]string{
		"-x":     "which the job has exclusively",
		"-m 20G": "only 14 GiB is left for the 20 GiB that the job reserved",
		"-m 10G": "",
		"":       "",
	} {
		t.Run(options, func(t *testing.T) {
			m := machine(t, "gpu Card total=24G")
			p := m.Start("gpurun --report r " + options + " simjob alloc 2G fork [ alloc 1G ready up hold ] await go")
			m.PID("up")
			desktop := m.Start("simjob draw 100M ready desktop await gone")
			m.PID("desktop")
			m.AwaitSample()
			m.Write("gone", "")
			desktop.Wait()
			stranger := m.Start("simjob alloc 10G ready stranger hold")
			m.PID("stranger")
			m.AwaitSample()
			m.Write("go", "")
			r := p.Wait().Exits(0)
			if says == "" {
				r.Omits("note")
				return
			}
			r.Says(fmt.Sprintf(`note: \w+'s process %d holds 10 GiB on GPU 0, .*%s`, stranger.PID, says))
			equal(t, "notes", len(m.Report("r").Notes), 1)
			equal(t, "kind", m.Report("r").Notes[0].Kind, "intruder")
		})
	}
}

func TestANestedJobIsNoIntruder(t *testing.T) {
	m := machine(t, "idle-1")
	p := m.Start("gpurun -x simjob fork [ exec gpurun -x simjob ready inner await go ] await inner alloc 1G ready outer await go")
	m.PID("outer")
	m.AwaitSample()
	m.Write("go", "")
	p.Wait().Exits(0).Omits("note")
}

func TestWorkThatLeavesTheJobIsWarnedOf(t *testing.T) {
	m := machine(t, "idle-1")
	m.Write("ollama", "#!/bin/sh\n")
	m.Run("gpurun timeout 60 nice -n 10 ./ollama run m").Exits(0).Says("ollama hands its work to a daemon")

	m.Run("gpurun --grace 1 setsid simjob alloc 1G hold").Exits(0).Says("write 'setsid -w'")
	m.Run("gpurun setsid -w simjob alloc 1G exit 4").Exits(4).Omits("setsid|hint")
	// A short grace could run out before the keeper has seen who holds the GPU.
	m.With(longGrace).Run("gpurun -q simjob daemon [ alloc 1G ready up hold ] await up").Exits(0).Says("add --wait-children")
	m.Run("gpurun --grace 1 simjob daemon [ ready idle hold ] await idle").Exits(0).Omits("--wait-children")
}

func TestOptionsThatCannotWorkSaySo(t *testing.T) {
	m := machine(t, "gpu Card fault=no-list used=100")
	m.Run("gpurun --max-memory 1G -m auto --warm-up 5 true").Exits(0).
		Says("--max-memory cannot be enforced").Says("--min-free auto will learn nothing").Says("--warm-up has no effect")
	m.Run("gpurun true").Exits(0).Omits("--")
	m.NeedNamespaces()
	m.Set("idle-1")
	m.Run("unshare --pid --fork --kill-child gpurun --keep cache --max-memory 1G true").Says("--keep cannot").Says("--max-memory cannot")
}

func TestPrintingChangesNothing(t *testing.T) {
	m := machine(t, "gpu A\ngpu A fault=reset used=1G")
	plain := m.Run("gpurun printenv CUDA_VISIBLE_DEVICES").Exits(0).Stdout
	for _, option := range []string{"-v", "-q", "--log-format json"} {
		equal(t, option, m.Run("gpurun "+option+" printenv CUDA_VISIBLE_DEVICES").Stdout, plain)
	}
}

func TestJSONEventsCarryTheirValues(t *testing.T) {
	type event struct {
		Event    string        `json:"event"`
		GPUs     []rig.UsedGPU `json:"gpus"`
		ExitCode *int          `json:"exit_code"`
		Memory   *string       `json:"memory"`
	}
	m := machine(t, "idle-4")
	ends := func(line string) (first, last event) {
		lines := strings.Split(strings.TrimSpace(m.Run("gpurun --log-format json "+line).Stderr), "\n")
		return rig.Decode[event](t, lines[0]), rig.Decode[event](t, lines[len(lines)-1])
	}
	first, last := ends("-m 6G simjob exit 3")
	equal(t, "the first", fmt.Sprint(first.Event, first.GPUs[0].Index, first.GPUs[0].Reserved), fmt.Sprint("start", 3, 6*gib))
	equal(t, "the last", fmt.Sprint(last.Event, *last.ExitCode, *last.Memory), "end3freed")
	_, last = ends("-m 99G true")
	equal(t, "a refusal", fmt.Sprint(last.Event, *last.ExitCode, last.Memory), "hint125 <nil>")
}
