package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

func noteKinds(m *rig.Machine) string {
	var kinds []string
	for _, n := range m.Report("r").Notes {
		kinds = append(kinds, n.Kind)
	}
	return strings.Join(kinds, ",")
}

func TestStoryAForgottenProcess(t *testing.T) {
	m := machine(t, "shared-server").AsNewUser()
	forgotten := m.Start("simjob alloc-on 0 1827 alloc-on 2 5457 alloc-on 3 1825 ready up hold")
	m.PID("up")
	m.Run("gpurun printenv CUDA_VISIBLE_DEVICES").Prints("^0$")
	m.Run("gpurun --min-free 6G true").Exits(75).
		Says("^gpurun: no GPU has 6 GiB free; the freest is GPU 0 with 5.8 GiB$").
		Says(fmt.Sprintf(`8.8 GiB is held by your own process %d \(simjob`, forgotten.PID)).
		Says(fmt.Sprintf("'gpurun clean %d', or add --wait", forgotten.PID))
	shown := m.Run("gpurun status").Prints(fmt.Sprintf(`^\* 0,2,3 +%d .* 8.8 GiB running +simjob`, forgotten.PID)).Stdout
	equal(t, "times shown", strings.Count(shown, "simjob"), 1)
	m.Run(fmt.Sprint("gpurun clean ", forgotten.PID)).Exits(0).Says("ended 1 process, GPUs 0,2,3 memory freed")
	m.Run("gpurun --min-free 6G true").Exits(0)
}

func TestStoryBContextOnAnotherCard(t *testing.T) {
	m := machine(t, card+"\nprocess pid=1 memory=600 kind=graphics\n"+card+"\nprocess pid=1 memory=4 kind=graphics")
	m.Run("gpurun -x -n 2 true").Exits(0).Says("memory freed$")
	p := m.Start("gpurun -d 1 --report r simjob alloc 4G alloc-on 0 549 await go")
	p.Says(`process \d+ of the job holds 549 MiB on GPU 0, which it was not given`)
	m.AwaitSample()
	m.Write("go", "")
	equal(t, "times said", strings.Count(p.Wait().Exits(0).Stderr, "not given"), 1)
	equal(t, "notes", noteKinds(m), "stray")
}

func TestStoryCGreedyFramework(t *testing.T) {
	m := machine(t, "gpu Card total=12G count=3")
	m.Write("greedy", `#!/bin/sh
		[ "$TF_FORCE_GPU_ALLOW_GROWTH" = true ] && size=1G || size=11G
		for gpu in $(echo "${CUDA_VISIBLE_DEVICES-0,1,2}" | tr , ' '); do set -- "$@" alloc-on $gpu $size; done
		exec simjob "$@" fork [ ignore INT ready up hold ] hold`)
	for i, c := range []struct {
		option string
		takes  int64
	}{{"", 11}, {"--no-prealloc", 1}} {
		p := m.Start("gpurun --grace 0.4 " + c.option + " ./greedy")
		m.Ready("up", i+1)
		gpus := m.Status().GPUs
		equal(t, "free", fmt.Sprint(*gpus[0].Free/gib, *gpus[1].Free/gib, *gpus[2].Free/gib), fmt.Sprint(12, 12, 12-c.takes))
		p.Signal(syscall.SIGINT)
		p.Wait().DiesOf(syscall.SIGINT).Says("GPU 2 memory freed")
	}
}

func TestStoryDGrowth(t *testing.T) {
	m := machine(t, "gpu Card total=80G")
	p := m.Start("gpurun --warm-up 0.5 --report r simjob busy 90 alloc 4G grow 20M 20ms 3000")
	p.Says(`memory grows by [\d.]+ GiB a minute, and GPU 0 will be full in about \d`)
	p.Signal(syscall.SIGTERM)
	p.Wait().DiesOf(syscall.SIGTERM)
	equal(t, "notes", noteKinds(m), "growth")
}

func TestStoryEIdleGPU(t *testing.T) {
	m := machine(t, card)
	p := m.Start("gpurun --warm-up 0.2 --report r simjob alloc 4G await go")
	p.Says("has held 4 GiB for .* only 0% busy; .*emptying the cache")
	m.Run("gpurun -x true").Exits(75)
	m.Write("go", "")
	p.Wait().Exits(0)
	equal(t, "notes", noteKinds(m), "idle")
}

func TestAHealthyJobGetsTwoLines(t *testing.T) {
	m := machine(t, card)
	r := train(m, "-m 6G --warm-up 0.3 --report r simjob busy 66 alloc 5G sleep 2s ready top await go").Exits(0)
	r.Says(`\Agpurun: using GPU 0 \(Card, 23.7 GiB free, 6 GiB reserved\)\ngpurun: exit 0 after [\d.]+s, peak 5 GiB, GPU 0 memory freed\n\z`)
	equal(t, "notes", noteKinds(m), "")
	equal(t, "peak", *m.Report("r").GPUs[0].Peak, 5*gib)
}

func TestCrowded(t *testing.T) {
	m := machine(t, card)
	neighbour := m.Start("simjob alloc 19G ready up hold")
	m.PID("up")
	p := m.Start("gpurun --report r simjob alloc 4G ready top await go alloc 4G")
	m.PID("top")
	m.AwaitSample()
	m.Write("go", "")
	p.Wait().Exits(1).Says(fmt.Sprintf(`failed with only 721 MiB free on GPU 0: 4 GiB was its own, and 19 GiB was not \(\w+'s process %d holds 19 GiB\)`, neighbour.PID))
	equal(t, "notes", noteKinds(m), "crowded")
	m.Run("gpurun false").Exits(1).Omits("note")
}

func TestOverrunAndMaxMemory(t *testing.T) {
	m := machine(t, card)
	p := m.Start("gpurun -m 2G --max-memory 25% --report r simjob mark job alloc 3G await go fork [ alloc 4G hold ] hold")
	p.Says("holds 3 GiB on GPU 0 but reserved 2 GiB")
	m.Write("go", "")
	p.Wait().Exits(124).Says("holds 7 GiB on GPU 0, more than --max-memory 25%").Says("memory freed")
	equal(t, "notes", noteKinds(m), "overrun")
	equal(t, "ended_by", m.Report("r").EndedBy, "max-memory")
}

func TestDemo(t *testing.T) {
	m := machine(t, "idle-1")
	m.With("TMPDIR="+m.Dir, "DEMO_BIN="+rig.Bin, "DEMO_SIM="+rig.Bin).Run("bash " + rig.Root + "/testdata/demo.sh").
		Exits(0).Prints("simulated").Prints("using GPU 0").Prints(`memory freed\n`).Prints("^the loss is NaN$").Prints("^saved$").Prints("^resumed, and finished$")
	m.Run("ls").Omits("gpurun-demo")
}
