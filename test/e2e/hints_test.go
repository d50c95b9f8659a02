package e2e

import "testing"

func TestTheHintToWaitSaysWhatThatAsksFor(t *testing.T) {
	m := machine(t, "gpu Card total=8G used=7500")
	m.Run("gpurun true").Exits(75).Says("add --wait, which without --min-free SIZE waits for an idle GPU")
	m.Run("gpurun -m 2G true").Exits(75).Says("add --wait$")
}

func TestAnOverrunOfALearnedSizeAsksForNoOption(t *testing.T) {
	m := machine(t, "idle-1")
	m.Write("train", "#!/bin/sh\nexec simjob alloc $SIZE ready up await go")
	first := m.With("SIZE=1G").Start("gpurun -m auto ./train")
	m.PID("up")
	m.AwaitSample()
	m.Write("go", "")
	first.Wait().Exits(0).Says("peak 1 GiB")
	m.Run("rm go").Exits(0)
	second := m.With("SIZE=4G").Start("gpurun -m auto ./train").Says("may run out; that size was learned from earlier runs")
	m.Write("go", "")
	second.Wait().Exits(0).Omits("--min-free")
}

func TestSettingTheDevicesInTheCommandGetsAHint(t *testing.T) {
	m := machine(t, "idle-4")
	for _, command := range []string{"env CUDA_VISIBLE_DEVICES=3 true", "nice env A=1 CUDA_VISIBLE_DEVICES=3 true", "sh -c 'CUDA_VISIBLE_DEVICES=3 true'"} {
		m.Run("gpurun " + command).Exits(0).Says("write 'gpurun --devices 3 COMMAND'")
	}
	for _, command := range []string{"env CUDA_VISIBLE_DEVICES= true", "env true CUDA_VISIBLE_DEVICES=3"} {
		m.Run("gpurun " + command).Exits(0).Omits("--devices")
	}
}
