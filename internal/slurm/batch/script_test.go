package batch

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gpurun/gpurun/internal/job"
)

func newOrder(sbatch ...string) order {
	o := order{program: "/bin/gpurun", store: "/s"}
	o.ID, o.Log, o.Command, o.Count, o.Grace, o.Sbatch = "3fa85f64", "/log", []string{"/bin/python"}, 1, 25*time.Second, sbatch
	return o
}

func TestOptionsBecomeSbatchs(t *testing.T) {
	for _, c := range []struct {
		o           order
		change      func(*order)
		has, hasNot string
	}{
		{newOrder(), func(*order) {}, "--job-name=python --gres=gpu:1 --comment=gpurun:3fa85f64 --open-mode=append", "--time --array --dependency"},
		{newOrder(), func(o *order) { o.TimeLimit, o.Count, o.Name = 61*time.Second, 0, "%j" }, "--time=2 --job-name=%j", "--gres"},
		{newOrder(), func(o *order) { o.IsFeed, o.runs, o.MaxRunning, o.Held = true, 10, 3, true }, "--array=0-9%3 --hold", ""},
		{newOrder(), func(o *order) { o.Log = "/a%j" }, "--output=/a%%j", ""},
		{newOrder(), func(o *order) { o.Log = `/a\%j` }, `--output=/a\\%j`, ""},
		{newOrder("--gres=scratch:9"), func(*order) {}, "--gres=scratch:9,gpu:1", ""},
		{newOrder("--gres=gpu:a100:2"), func(*order) {}, "--gres=gpu:a100:2", "--gres=gpu:1 --gres=gpu:a100:2,"},
		{newOrder("-G2"), func(*order) {}, "-G2", "--gres"},
		{newOrder("--dep=after:5"), func(o *order) { o.dependencies = []string{"afterok:7"} }, "--dependency=after:5,afterok:7", ""},
	} {
		c.change(&c.o)
		got := c.o.script().Options
		for _, want := range strings.Fields(c.has) {
			if !slices.Contains(got, want) {
				t.Errorf("%q lacks %s", got, want)
			}
		}
		for _, unwanted := range strings.Fields(c.hasNot) {
			if strings.Contains(strings.Join(got, " "), unwanted) {
				t.Errorf("%q has %s", got, unwanted)
			}
		}
	}
}

func TestCheck(t *testing.T) {
	for word, want := range map[string]string{
		"--partition=long": "", "--wait-all-nodes=1": "", "--time=5": "", "--time-min=5": "", "--cluster-constraint=x": "", "--export=NONE": "",
		"long": "one word", "--": "one word", "-a1-3": "--each", "--arr=1": "--each", "--wait": "await", "-o": "--output", "--wrap=x": "command",
	} {
		err := Check(newOrder(word).Spec)
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", word, err, want)
		}
	}
	if Check(job.Spec{Terms: job.Terms{TimeLimit: time.Minute, Grace: time.Minute}}) == nil {
		t.Error("a job whose grace is all of its time was taken")
	}
}

func TestTheEnvironmentLosesOnlyWhatIsLocal(t *testing.T) {
	o := newOrder()
	o.conf, o.Env = "/today", []string{"A=1", "CUDA_VISIBLE_DEVICES=3", "SBATCH_WAIT=1", "SBATCH_ACCOUNT=x", "SLURM_HINT=y", "SLURM_CONF=/then"}
	if got, want := o.environment(), []string{"A=1", "SBATCH_ACCOUNT=x", "SLURM_HINT=y", "SLURM_CONF=/today"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	o.Env = append(o.Env, "SLURM_JOB_ID=5")
	if got, want := o.environment(), []string{"A=1", "SBATCH_ACCOUNT=x", "SLURM_CONF=/today"}; !slices.Equal(got, want) {
		t.Errorf("within a job: got %q, want %q", got, want)
	}
}

func TestAnyPathStaysTextInTheScript(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		o := newOrder()
		o.program, o.store = "/bin/echo", rapid.StringOf(rapid.SampledFrom([]rune("a '\"$`\\\n;%*#("))).Draw(t, "store")
		got, err := exec.Command("sh", "-c", o.script().Text).Output()
		if want := "slurm task " + o.store + " 3fa85f64\n"; string(got) != want || err != nil {
			t.Fatalf("got %q and %v, want %q", got, err, want)
		}
	})
}
