package e2e

import "testing"

func TestScriptsThatChooseTogetherGetACardEach(t *testing.T) {
	m := machine(t, "start-cost 100ms\n"+card+" count=4")
	m.Shell(`for i in 1 2 3 4; do (eval "$(gpurun -q --min-free 20G)"; echo $CUDA_VISIBLE_DEVICES) & done | sort`).Prints("^0\n1\n2\n3$")
	m.Run("gpurun -x -n 4 true").Exits(0)
}
