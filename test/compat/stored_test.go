package compat

import (
	"os"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

func keepsValues(t *testing.T, before, after string) {
	t.Helper()
	for _, value := range missing(valuesOf(t, before), valuesOf(t, after)) {
		t.Errorf("%s is not in %s", value, after)
	}
}

func TestReleasedHistoryIsListedAndLearnedFrom(t *testing.T) {
	m := machine(t)
	const dir = "home/.local/state/gpurun/"
	rig.Must(t, os.MkdirAll(m.Path(dir+"history"), 0o700))
	name := fixtures(t, "history/*")[0]
	rig.Must(t, os.WriteFile(m.Path(dir+name), []byte(fixture(t, name)), 0o600))

	keepsValues(t, `{"schema":1,"runs":[`+fixture(t, name)+`]}`, m.Run("gpurun history --json").Exits(0).Stdout)
	m.Run("gpurun history").Exits(0).Prints("2 GiB .* sh -c")

	m.Run("env -C / gpurun -m auto --report " + m.Path("report") + " " + learnedJob).Exits(0)
	want := rig.Decode[rig.Report](t, fixture(t, "report-learned.json")).GPUs[0].Reserved
	if got := m.Report("report").GPUs[0].Reserved; got != want {
		t.Errorf("reserved %d, and the release %d", got, want)
	}
}
