package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/gpurun/gpurun/internal/launch"
	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/ui/text"
)

func parseLaunch(t *testing.T, words string) (launch.Request, *commandLine) {
	t.Setenv("SLURM_JOB_ID", "")
	var o launchOptions
	line := o.command().parse(setVariables(t, words))
	return o.request(line), line
}

func TestOptionsBecomeARequest(t *testing.T) {
	for words, holds := range map[string]func(launch.Request) bool{
		"job": func(r launch.Request) bool {
			return r.Count == 1 && r.Size == nil && !r.Wait && r.Grace == 25*time.Second && r.Naming == "auto"
		},
		"-xn2 -m6G job":                          func(r launch.Request) bool { return r.Exclusive && r.Count == 2 && r.Size.Bytes == 6*text.GiB },
		"GPURUN_MIN_FREE=6G -m AUTO job":         func(r launch.Request) bool { return r.LearnSize && r.Size == nil },
		"GPURUN_MIN_FREE=auto -m 50% job":        func(r launch.Request) bool { return !r.LearnSize && r.Size.Fraction == 0.5 },
		"GPURUN_MIN_FREE=auto":                   func(r launch.Request) bool { return !r.LearnSize },
		"--wait-timeout 0 job":                   func(r launch.Request) bool { return r.Wait && r.WaitTimeout == 0 },
		"GPURUN_WAIT_TIMEOUT=5 --wait=false job": func(r launch.Request) bool { return !r.Wait },
		"GPURUN_NO_FORCE_QUIT=1 job":             func(r launch.Request) bool { return r.NoForceQuit },
		"-d0 -d 2-3 --keep /bin/a job":           func(r launch.Request) bool { return r.Devices == "0,2-3" && r.Keep[0] == "a" },
		"SLURM_JOB_ID=7 job":                     func(r launch.Request) bool { return r.Count == machine.All },
	} {
		t.Run(words, func(t *testing.T) {
			if r, line := parseLaunch(t, words); line.mistake != nil || !holds(r) {
				t.Errorf("got %+v, %v", r, line.mistake)
			}
		})
	}
}

func TestSbatchDoesNotOverruleAGivenCount(t *testing.T) {
	for words, refused := range map[string]bool{
		"--sbatch=--gres=gpu:4": false, "-n2 --sbatch=--gres=gpu:a100:2": false, "-n1 --sbatch=--gres=gpu:a100": false, "-n2 --sbatch=--gres=disk:9": false,
		"-n2 --sbatch=--gres=gpu:4": true, "-n2 --sbatch=-G1": true, "-n0 --sbatch=--gres=gpu": true,
	} {
		if _, line := parseLaunch(t, "--slurm "+words+" job"); (line.mistake != nil) != refused {
			t.Errorf("%s: got %v", words, line.mistake)
		}
	}
}

func TestSuggestionsGoByMeaning(t *testing.T) {
	for words, want := range map[string]string{
		"--mem 6G": "min-free", "--memory=6g": "min-free", "--time 1:00:00": "time-limit", "-t 5": "time-limit", "--timeout 5": "time-limit",
		"--gpu 3": "devices", "-g 2": "devices", "-g2": "devices", "-qg 2": "devices", "--gpu_ids 0,1": "devices",
		"--gres=gpu:2": "gpus", "-G 2": "gpus", "--kill-after=5": "grace", "--max-memry 1G": "max-memory",
	} {
		r, line := parseLaunch(t, words+" job")
		if line.mistake == nil || !strings.HasSuffix(line.mistake.Error(), "did you mean --"+want+"?") || len(r.Command) != 1 {
			t.Errorf("%s: got %v, and the command %q", words, line.mistake, r.Command)
		}
	}
	for _, h := range habits() {
		if _, line := parseLaunch(t, "--"+h.option+"=1 job"); !line.given(h.option) {
			t.Errorf("there is no option --%s", h.option)
		}
	}
}

// Only the form with no command may print `false`, and it always must.
func TestWhetherAMistakenLineHasAJob(t *testing.T) {
	for words, want := range map[string]bool{
		"-g 2 no-such-python train.py": true, "--frob 2 sh": true, "--frob fast -q sh": true, "--frob 2 -- none": true,
		"-g 2": false, "--frob 2": false, "--gpu 0 1 2": false, "-m 6 GB -n 2": false, "--frob a --zork b": false, "--frob 2 --model sh": false,
	} {
		if _, line := parseLaunch(t, words); seemsToHaveJob(line) != want {
			t.Errorf("%s: want %v", words, want)
		}
	}
}
