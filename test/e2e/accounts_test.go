package e2e

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpurun/gpurun/test/rig"
)

type account struct {
	User        string   `json:"user"`
	GPU         string   `json:"gpu"`
	Jobs        int      `json:"jobs"`
	GPUSeconds  float64  `json:"gpu_seconds"`
	GiBSeconds  *float64 `json:"gib_seconds"`
	Waited      float64  `json:"waited_seconds"`
	Reserved    float64  `json:"reserved_gib_seconds"`
	Unused      *float64 `json:"unused_gib_seconds"`
	Utilization *float64 `json:"utilization_percent"`
	Borrowed    float64  `json:"borrowed_seconds"`
	Restarts    int      `json:"restarts"`
}

func accounts(m *rig.Machine, options string) []account {
	m.T.Helper()
	return rig.Decode[struct {
		Rows []account `json:"rows"`
	}](m.T, m.Run("gpurun history --json "+options).Exits(0).Stdout).Rows
}

func onlyAccount(m *rig.Machine) account {
	m.T.Helper()
	rows := accounts(m, "--by user")
	if len(rows) != 1 {
		m.T.Fatalf("the accounts have %+v", rows)
	}
	return rows[0]
}

// meanGiB is the size that, held for all of the GPU time, gives these GiB-seconds.
func (a account) meanGiB(gibSeconds *float64) string {
	if gibSeconds == nil {
		return "unknown"
	}
	return fmt.Sprintf("%.0f", *gibSeconds/a.GPUSeconds)
}

func usageFiles(m *rig.Machine, pattern string) []string {
	files, _ := filepath.Glob(m.Path("usage/usage." + pattern))
	return files
}

// usageLine is a record for a run on GPU 0 that reserved 8 GiB, and peaked at 2.
func usageLine(start time.Time, lasted time.Duration) string {
	return fmt.Sprintf("@1 a lab1 %d %d 60000 itself 0 0 - GPU-a,0,%d,%d,50\n", start.UnixMilli(), start.Add(lasted).UnixMilli(), 8<<30, 2<<30)
}

func plantRecords(m *rig.Machine, name, records string) {
	rig.Must(m.T, os.MkdirAll(m.Path("usage"), 0o777))
	rig.Must(m.T, os.Chmod(m.Path("usage"), os.ModeSticky|0o777))
	m.Write(name, records)
	m.Run("install -m 644 " + name + " usage/usage." + name).Exits(0)
}

// awaitRoomInMonth is for a test whose records must go to one log. Each month has its own.
func awaitRoomInMonth(m *rig.Machine) {
	m.Await("the month to turn", func() bool {
		now := time.Now().UTC()
		return now.Add(rig.Patience/2).Month() == now.Month()
	})
}

func TestEveryoneCanReadWhoUsedWhat(t *testing.T) {
	m := machine(t, "idle-4")
	ana, ben := m.AsNewUser(), m.AsNewUser()
	first := ana.Start("gpurun -d 1 -m 6G simjob alloc 2G busy 80 ready top await secret")
	m.PID("top")
	second := ben.Start("gpurun -w -x -d 1,2 -n 2 sh -c 'exit 3'").Says("in line")
	m.AwaitSample()
	m.Write("secret", "")
	first.Wait().Exits(0)
	second.Wait().Exits(3)

	byUser := map[string]account{}
	for _, a := range accounts(m.AsNewUser(), "--by user") {
		byUser[a.User] = a
	}
	a, b := byUser[fmt.Sprint(ana.UID)], byUser[fmt.Sprint(ben.UID)]
	equal(t, "ana's jobs, size and unused", fmt.Sprint(a.Jobs, " ", a.meanGiB(a.GiBSeconds), " ", a.meanGiB(a.Unused)), "1 6 4")
	equal(t, "her GPU was busy", a.Utilization != nil && *a.Utilization > 0 && *a.Utilization <= 80, true)
	equal(t, "ben has whole cards", b.meanGiB(b.GiBSeconds), "24")
	equal(t, "his unused", b.meanGiB(b.Unused), "unknown")
	equal(t, "he waited", b.Waited > 0, true)

	var gpus []string
	for _, g := range accounts(ben, "--by gpu") {
		gpus = append(gpus, fmt.Sprint(g.GPU, ":", g.Jobs))
	}
	equal(t, "jobs by GPU", fmt.Sprint(gpus), "[1:2 2:1]")
	ben.Shell("cat usage/*").Prints(" itself 3 ").Omits("secret|simjob|" + m.Dir)
	equal(t, "files", len(usageFiles(m, "*")), 2)
}

func TestRunningAndNestedJobsCountOnce(t *testing.T) {
	m := machine(t, card)
	outer := m.Start("gpurun -m 8G sh -c 'gpurun -m 1G true; gpurun -m 2G simjob ready inner await go'")
	m.PID("inner")
	early := onlyAccount(m)
	equal(t, "jobs and size", fmt.Sprint(early.Jobs, " ", early.meanGiB(early.GiBSeconds)), "1 8")
	m.Await("both to be recorded", func() bool { return len(usageFiles(m, "*.run")) == 2 })
	equal(t, "the time goes on", onlyAccount(m).GPUSeconds > early.GPUSeconds, true)
	m.Write("go", "")
	outer.Wait().Exits(0)
	all := onlyAccount(m)
	equal(t, "jobs and size", fmt.Sprint(all.Jobs, " ", all.meanGiB(all.GiBSeconds)), "1 8")
	equal(t, "the time stands", onlyAccount(m).GPUSeconds, all.GPUSeconds)

	// A job's variable outlives it, in a tmux server say.
	m.With("GPURUN_JOB_ID=0badf00d").Run("gpurun true").Exits(0)
	m.Run("gpurun -m 1G").Exits(0)
	m.With("CUDA_VISIBLE_DEVICES=").Run("gpurun --allow-cpu sleep 0.2").Exits(0)
	m.Run("gpurun -m 1T true").Exits(125)
	equal(t, "jobs", onlyAccount(m).Jobs, 2)
}

func TestAKilledGpurunsJobStillCounts(t *testing.T) {
	m := machine(t, card)
	p := m.Start("gpurun -m 4G simjob hold")
	m.Await("a record", func() bool {
		files := usageFiles(m, "*.run")
		return len(files) == 1 && lines(m, "usage/"+filepath.Base(files[0])) > 0
	})
	p.Signal(syscall.SIGKILL)
	p.Wait()
	m.Await("the claim to lapse", func() bool {
		m.Run("gpurun status") // which removes a dead claim
		return len(m.Records("claim")) == 0
	})
	lost := onlyAccount(m)
	equal(t, "jobs and size", fmt.Sprint(lost.Jobs, " ", lost.meanGiB(lost.GiBSeconds)), "1 4")
	equal(t, "the time stands", onlyAccount(m).GPUSeconds, lost.GPUSeconds)
}

func TestOthersFilesCountOnlyForThem(t *testing.T) {
	m := machine(t, card)
	ana, ben := m.AsNewUser(), m.AsNewUser()
	ana.Run("gpurun true").Exits(0)
	log := usageFiles(m, "*.log")[0]
	rig.Must(t, os.Remove(log))
	// Ben takes the name of Ana's log, fills it, and adds more that is bad.
	m.Write("forged", usageLine(time.Now().Add(-2*time.Hour), time.Hour)+"\x1b[2J junk\n")
	ben.Shell("install -m 666 forged " + log + "; mkfifo usage/usage.a.log; ln -s ../forged usage/usage.b.log").Exits(0)
	ana.Run("gpurun true").Exits(0)
	equal(t, "his file", m.Read("usage/"+filepath.Base(log)), m.Read("forged"))
	ben.Shell("chmod 644 " + log + "; truncate -s 1T " + log).Exits(0)

	got := map[string]string{}
	for _, a := range accounts(ana, "--by user") {
		got[a.User] = fmt.Sprintf("%d job, %.0f h", a.Jobs, a.GPUSeconds/3600)
	}
	want := map[string]string{fmt.Sprint(ana.UID): "1 job, 0 h", fmt.Sprint(ben.UID): "1 job, 1 h"}
	equal(t, fmt.Sprint(got), maps.Equal(got, want), true)
	ana.Run("gpurun history --by day").Exits(0).Says(fmt.Sprintf("of user %d .*1 damaged record; all that is beyond the limits", ben.UID)).Omits("\x1b")
}

func TestWhereTheAccountsAre(t *testing.T) {
	m := machine(t, card)
	m.NeedNamespaces()
	m.Write("policy.toml", fmt.Sprintf("usage_dir = %q\n", m.Path("chosen")))
	m.Write("places.sh", `mount -t tmpfs none /var/lib || exit
		unset GPURUN_USAGE_DIR
		show() { gpurun -q true; gpurun history --by user --json 2>&1 | grep -E 'directory|reboot|"jobs' | tr -d '\n'; echo; }
		show
		mkdir /var/lib/gpurun
		show
		export GPURUN_POLICY=policy.toml
		show
		SLURM_JOB_ID=7 SLURM_STEP_ID=0 CUDA_VISIBLE_DEVICES=0 show`)
	m.Run("unshare --mount sh -e places.sh").Exits(0).
		Prints(`\A.*/state",.*"until_reboot": true.*"jobs": 1,.*last only until a reboot\n` +
			`.*"/var/lib/gpurun",.*"until_reboot": false.*"jobs": 1,\n.*/chosen",.*"jobs": 1,\n.*/chosen",.*"jobs": 2,\n\z`)
	m.Run("gpurun doctor").Prints("ok +accounts +use is recorded in " + m.Path("usage"))
	m.With("GPURUN_USAGE_DIR=/nonexistent/usage").Run("gpurun doctor").Prints("warn +accounts +use cannot be recorded")
}

func TestAFullDiskLosesNoEarlierRecord(t *testing.T) {
	m := machine(t, card)
	m.NeedNamespaces()
	// The log is left 30 bytes short of the disk's one page.
	m.Write("full.sh", `mkdir usage; mount -t tmpfs -o size=1M none usage
		gpurun -q true
		mount -o remount,size=$(getconf PAGESIZE) usage
		log=$(echo usage/*)
		yes '' | head -c $(($(getconf PAGESIZE) - $(wc -c <$log) - 30)) >>$log
		gpurun -v true; gpurun -q sleep 0.2
		ls usage | wc -l
		mount -o remount,size=1M usage
		gpurun -q true
		gpurun history --by user --csv`)
	awaitRoomInMonth(m)
	m.Run("unshare --mount sh -e full.sh").Exits(0).Says("not in the accounts: .*no space left").Prints(`\A1\n.*\nroot,0,2,`).Says("1 damaged record")
}

func TestFrozenAccountsDoNotHoldUpAJob(t *testing.T) {
	m := machine(t, card)
	slow := newDisk(m)
	m.Run("mkdir " + slow.path + "/usage").Exits(0)
	m = m.With("GPURUN_USAGE_DIR=" + slow.path + "/usage")
	m.Run("gpurun true").Exits(0)
	equal(t, "jobs", onlyAccount(m).Jobs, 1)
	slow.freeze()
	m.Shell(`gpurun -v -x sh -c 'sleep 0.3; echo ran' 2>&1 | cat`).Exits(0).
		Prints("^ran$").Prints("memory freed").Prints("not in the accounts: its file system does not answer")
	equal(t, "claims", len(m.Records("claim")), 0)
}

func TestAMonthsReport(t *testing.T) {
	m := machine(t, card).With("TZ=America/New_York")
	// On the evening of 31 October there, and over the night in which the clocks go back.
	plantRecords(m, "old.log", usageLine(time.Date(2020, 11, 1, 2, 0, 0, 0, time.UTC), 30*time.Hour))
	table, err := csv.NewReader(strings.NewReader(m.Run("gpurun history --by day --month 2020-11 --csv").Exits(0).Stdout)).ReadAll()
	rig.Must(t, err)
	equal(t, "days", len(table)-1, 30)
	equal(t, "first days", fmt.Sprint(table[0][:5], table[1][:5], table[2][:3], table[3][:3]),
		"[day jobs gpu_seconds gib_seconds waited_seconds] [2020-11-01 1 90000 720000 0] [2020-11-02 1 10800] [2020-11-03 0 0]")
	october := rig.Decode[struct {
		Rows []map[string]json.RawMessage `json:"rows"`
	}](t, m.Run("gpurun history --by day --month 2020-10 --json").Stdout).Rows
	equal(t, "the JSON's names", fmt.Sprint(slices.Sorted(maps.Keys(october[0]))), fmt.Sprint(slices.Sorted(slices.Values(table[0]))))
	equal(t, "October", fmt.Sprintf("%d %s %s", len(october), october[0]["gpu_seconds"], october[0]["waited_seconds"]), "1 7200 60")

	m.Run("gpurun history --by user").Exits(0).Says("no use in that time").Says("without gpurun")
	m.Run("gpurun history --by user --json").Exits(0).Prints(`"rows": \[\]`).Says("without gpurun")
	plantRecords(m, "new.log", usageLine(time.Now().Add(-40*24*time.Hour), 20*24*time.Hour))
	equal(t, "days by default", fmt.Sprintf("%.1f", onlyAccount(m).GPUSeconds/86400), "10.0")
	equal(t, "days since", fmt.Sprintf("%.1f", accounts(m, "--by user --since 21d")[0].GPUSeconds/86400), "1.0")
}

func TestTheAccountsOnATerminal(t *testing.T) {
	m := machine(t, card)
	plantRecords(m, "a.log", usageLine(time.Now().Add(-24*time.Hour), 12*time.Hour))
	colour := regexp.MustCompile("\x1b\\[[0-9]+m")
	for view, want := range map[string]string{"--by gpu": `0 +1 +12\.0 +#+ +96\.0 +72\.0 +50% +1m`, "--timeline --since 1d": `0 +[A-Z]{38}\.{38}`} {
		for _, noColour := range []string{"", "1"} {
			term := m.With("NO_COLOR=" + noColour).Terminal("gpurun history " + view)
			term.Expect(`without gpurun are not counted.*\n`)
			term.Wait().Exits(0)
			plain := colour.ReplaceAllString(term.Output(), "")
			equal(t, "coloured", plain != term.Output(), noColour == "")
			equal(t, plain, regexp.MustCompile(want).MatchString(plain), true)
			equal(t, "too wide:\n"+plain, regexp.MustCompile(`[^\r\n]{81}`).MatchString(plain), false)
		}
	}
}

func TestOptionsThatTheAccountsRefuse(t *testing.T) {
	m := machine(t, card)
	for options, says := range map[string]string{
		"--by week": "user or gpu or day", "--csv": "add --by", "--month last": "add --by", "--by user --timeline": "either",
		"--timeline --json": "a picture", "--timeline --csv": "a picture", "--by day --csv --json": "either",
		"--by user -n 3": "your own runs", "--timeline --failed": "your own runs", "--by user lr-1": "takes no",
		"--by user --month last --since 1d": "either", "--by user --month 11": "such as", "--by user --month 2199-01": "not begun",
	} {
		equal(t, "stdout", m.Run("gpurun history "+options).Exits(125).Says(says).Stdout, "")
	}
}
