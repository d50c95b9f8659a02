package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/test/rig"
)

// outlook is what `status --json` says of who is in whose way.
type outlook struct {
	GPUs []struct {
		Available int64   `json:"available_bytes"`
		OnDemand  int64   `json:"available_on_demand_bytes"`
		Exclusive bool    `json:"exclusive"`
		Lent      bool    `json:"lent"`
		HeldFor   *string `json:"held_for"`
		Processes []struct {
			JobID   string `json:"job_id"`
			JobName string `json:"job_name"`
		} `json:"processes"`
	} `json:"gpus"`
	Jobs []struct {
		ID       string `json:"id"`
		TimeLeft *int64 `json:"time_left_seconds"`
		Idle     *int64 `json:"idle_seconds"`
	} `json:"jobs"`
	Queue []struct {
		ID        string   `json:"id"`
		BlockedBy []string `json:"blocked_by"`
		StartsBy  *string  `json:"starts_by"`
	} `json:"queue"`
}

func outlookOf(m *rig.Machine) outlook {
	m.T.Helper()
	return rig.Decode[outlook](m.T, m.Run("gpurun status --json").Exits(0).Stdout)
}

func withPolicy(m *rig.Machine, content string) *rig.Machine {
	m.Write("policy.toml", content)
	return m.With("GPURUN_POLICY=" + m.Path("policy.toml"))
}

func TestBriefAndWatchFitTheScreen(t *testing.T) {
	m := machine(t, `gpu "NVIDIA H100 80GB HBM3" total=80G count=8`)
	var rules strings.Builder
	for i := range 8 {
		fmt.Fprintf(&rules, "[[gpus]]\ndevices = %d\nusers = ['root']\nuntil = 2999-01-0%d\n", i, i+1)
		m.Start(fmt.Sprintf("gpurun -d %d -x simjob alloc 60G busy 99 ready up hold", i))
	}
	m.Ready("up", 8)
	m.Write("others", "")
	for range 5 {
		m.AsNewUser().Start("simjob alloc-on 7 1G ready others hold")
	}
	m.Ready("others", 5)
	for range 9 {
		enqueue(m, "true")
	}
	m = withPolicy(m, rules.String())

	brief := m.Run("gpurun status --brief").Exits(0).Prints(`^0 +H100.* 99% root\(60G\)$`).Prints(`^7 .* root\(60G\) .* \+\d$`).
		Prints("8 jobs running, 9 queued").Prints(`and \d more queued jobs left out`).Prints("GPU 0: set aside for root until 2999-01-01").Stdout
	equal(t, "fits in 24 rows:\n"+brief, strings.Count(brief, "\n") < 24, true)
	for line := range strings.Lines(brief) {
		equal(t, "fits: "+line, text.Width(line) <= 80, true)
	}

	term := m.Terminal("gpurun status --watch")
	term.Resize(24, 80)
	term.Expect(`more processes left out`, `more running jobs left out`, `more queued jobs left out`)
	term.Resize(6, 80)
	term.Expect(`more lines, left out`)
	term.Type(rig.CtrlC)
	term.Wait().DiesOf(syscall.SIGINT)
}

func TestStatusMine(t *testing.T) {
	m := machine(t, oneCard+" count=2")
	me, other := m.AsNewUser(), m.AsNewUser()
	m.Write("up", "")
	other.Start("gpurun -x simjob alloc 1G say theirs ready up hold")
	m.PID("up")
	me.Start("gpurun -x simjob alloc 1G say mine ready up hold")
	m.Ready("up", 2)
	enqueue(other, "echo theirs")
	enqueue(me, "echo mine")
	for _, view := range []string{"", "--brief", "--json"} {
		me.Run("gpurun status --mine " + view).Prints("mine").Omits("theirs").Omits(fmt.Sprint(other.UID))
	}
	me.Run("gpurun status --mine").Prints(`^\* 2 \w+ .*mine`)
}

func TestDoctorShowsTheCallersRules(t *testing.T) {
	m := machine(t, "idle-4")
	ana := m.AsNewUser()
	file := fmt.Sprintf("max_gpus = 2\nidle_timout = '1h'\n[groups.%d]\nmax_gpus = 3\n[[gpus]]\ndevices = '2-3,9'\nusers = ['root']", ana.UID)
	withPolicy(m, file).Run("gpurun doctor").Exits(0).Prints("max_gpus = 2$").Prints("GPUs 2,3: set aside for root").
		Prints(`^warn .*policy.toml: unknown key idle_timout .*did you mean idle_timeout\?`).Prints("^warn .*no GPU 9")
	withPolicy(ana, file).Run("gpurun doctor").Prints(`max_gpus = 3 under \[groups`).Omits("max_gpus = 2")
	withPolicy(m, file).Run("gpurun status").Exits(0).Prints("The house rules have 2 mistakes")
}

func TestStatusSaysWhoIsInTheWay(t *testing.T) {
	m := machine(t, oneCard+" count=2")
	m.Start("gpurun -d 0 -x --name notebook --time-limit 1h simjob alloc 1G ready up hold")
	m.PID("up")
	m.Start("gpurun -d 1 -x simjob alloc 1G busy 50 ready up hold")
	m.Ready("up", 2)
	enqueue(m, "-d 0 --name next true")
	enqueue(m, "-d 1 true")
	var o outlook
	m.Await("the first job to show as idle", func() bool {
		o = outlookOf(m)
		return o.Jobs[0].Idle != nil
	})

	limited, unlimited := o.Jobs[0], o.Jobs[1]
	equal(t, "the process's job", fmt.Sprint(o.GPUs[0].Processes), "[{"+limited.ID+" notebook}]")
	equal(t, "time left", *limited.TimeLeft > 3400 && *limited.TimeLeft <= 3600, true)
	equal(t, "the busy job has no limit and is not idle", unlimited.TimeLeft == nil && unlimited.Idle == nil, true)
	equal(t, "blocked by", fmt.Sprint(o.Queue[0].BlockedBy, o.Queue[1].BlockedBy), fmt.Sprintf("[%s] [%s]", limited.ID, unlimited.ID))
	equal(t, "only the first has a time", o.Queue[0].StartsBy != nil && o.Queue[1].StartsBy == nil, true)
	equal(t, "held for", *o.GPUs[0].HeldFor, o.Queue[0].ID)
	m.Run("gpurun status").Prints(`running ` + limited.ID + ` notebook `).Prints(limited.ID + ` notebook +\S+ +\d\S+ +5\dm\S* +\d+s +GPU 0`).
		Prints(`^GPUs 0,1: held back for \S+'s jobs ` + o.Queue[0].ID).Prints(`next .* \d\d:\d\d +an idle GPU`)
}
