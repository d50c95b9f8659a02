package compat

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/test/rig"
)

const recordKey = "0123456789abcdef"

func keepsValues(t *testing.T, before, after string) {
	t.Helper()
	for _, value := range missing(valuesOf(t, before), valuesOf(t, after)) {
		t.Errorf("%s is not in %s", value, after)
	}
}

func opensWhole[T any](t *testing.T, name string) {
	t.Helper()
	again, err := json.Marshal(rig.Decode[T](t, fixture(t, name)))
	rig.Must(t, err)
	keepsValues(t, fixture(t, name), string(again))
}

func TestReleasedRecordsOpenWhole(t *testing.T) {
	opensWhole[ledger.Record](t, "claim.json")
	opensWhole[ledger.Record](t, "wait.json")
	opensWhole[ledger.Note](t, "note.json")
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

func TestAReleasedClaimAndWaiterAreShownAndHonoured(t *testing.T) {
	m := machine(t)
	lock(m, store(m, "claim."+recordKey, fixture(t, "claim.json")))
	waiter := store(m, "wait.fedcba9876543210", fixture(t, "wait.json"))
	lock(m, waiter)
	// A waiter counts as suspended once its file's time has passed.
	rig.Must(t, os.Chtimes(waiter, time.Time{}, time.Now().Add(45*time.Second)))

	// The processes are from another boot, so nothing can be said of them.
	type job struct {
		ID        string   `json:"id"`
		Since     string   `json:"since"`
		UUIDs     []string `json:"gpu_uuids"`
		Reserved  int64    `json:"reserved_bytes"`
		Exclusive bool     `json:"exclusive"`
		Suspended bool     `json:"suspended"`
		Wants     string   `json:"wants"`
	}
	shown := func(status string) string {
		return fmt.Sprintf("%+v", rig.Decode[struct{ Jobs, Queue []job }](t, status))
	}
	got := shown(m.With("TZ=UTC").Run("gpurun status --json").Exits(0).Stdout)
	if want := shown(fixture(t, "status-busy.json")); got != want {
		t.Errorf("status shows\n%s\nand the release\n%s", got, want)
	}
	m.Run("gpurun -m 1G simjob").Exits(75)
}

func TestAReleasedNoteProvesALeftover(t *testing.T) {
	root := machine(t)
	user := root.AsNewUser()
	worker := abandonAsReleased(t, user)
	user.Run("gpurun clean --yes").Exits(0)
	worker.Wait().DiesOf(syscall.SIGTERM)
}

func TestAReleasedNoteProvesALeftoverInATimeNamespace(t *testing.T) {
	root := machine(t)
	user := root.AsNewUser()
	enter := fmt.Sprintf("unshare --time --fork --kill-child --boottime=86400 --setuid %d --setgid %[1]d ", user.UID)
	if r := root.Run(enter + "true"); r.Code != 0 {
		t.Skipf("cannot make a time namespace: %s", r.Stderr)
	}
	worker := abandonAsReleased(t, user)
	root.Run(enter + "gpurun clean --yes").Exits(0)
	worker.Wait().DiesOf(syscall.SIGTERM)
}

// abandonAsReleased starts a worker, and stores the release's claim and note with
// the identities changed: the worker is the job, and its supervisors are dead.
func abandonAsReleased(t *testing.T, m *rig.Machine) *rig.Process {
	worker := m.Start("simjob alloc 1G ready worker hold")
	m.PID("worker")
	// The release stored the start time just as /proc shows it.
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", worker.PID))
	rig.Must(t, err)
	start := strings.Fields(string(stat))[21]

	identity := regexp.MustCompile(`"pid":\d+,"start":\d+`)
	namespace := regexp.MustCompile(`"pid_namespace":\d+`)
	note := identity.ReplaceAllString(fixture(t, "note.json"), fmt.Sprintf(`"pid":%d,"start":%s`, worker.PID, start))
	claim := identity.ReplaceAllString(fixture(t, "claim.json"), fmt.Sprintf(`"pid":%d,"start":1`, proc.MaxPID))
	claim = namespace.ReplaceAllString(claim, fmt.Sprintf(`"pid_namespace":%d`, proc.Here().Namespace))
	claim = strings.ReplaceAll(claim, recordedBoot, thisBoot(t))
	rig.Must(t, os.Chown(store(m, "note."+recordKey, note), m.UID, m.UID))
	rig.Must(t, os.Chown(store(m, "claim."+recordKey, claim), m.UID, m.UID))
	return worker
}

// store puts a file in the state directory, and returns its path.
func store(m *rig.Machine, name, content string) string {
	path := m.Path("state/" + name)
	rig.Must(m.T, os.MkdirAll(m.Path("state"), 0o777))
	rig.Must(m.T, os.Chmod(m.Path("state"), 0o777|os.ModeSticky))
	rig.Must(m.T, os.WriteFile(path, []byte(content), 0o644))
	return path
}

// lock makes a record live until the test ends.
func lock(m *rig.Machine, path string) {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	rig.Must(m.T, err)
	m.T.Cleanup(func() { _ = f.Close() })
	rig.Must(m.T, unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}))
}
