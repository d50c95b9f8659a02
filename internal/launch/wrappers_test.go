package launch

import (
	"strings"
	"testing"
)

func TestDelegationBehindWrappers(t *testing.T) {
	for line, want := range map[string]string{
		"ollama run m":                        "ollama",
		"timeout 60 ollama run m":             "ollama",
		"timeout -s KILL -k 5 1h ollama run":  "ollama",
		"sudo -n /usr/bin/docker run x":       "docker",
		"sudo -u ann env A=1 nohup tmux new":  "tmux",
		"taskset -c 0-3 stdbuf -oL ssh host":  "ssh",
		"flock /tmp/lock time -p sbatch x":    "sbatch",
		"conda run -n ml ray start --head":    "ray",
		"uv run --with ray ray job submit":    "ray",
		"timeout 60 ray start --block":        "",
		"timeout 60 python docker run":        "",
		"timeout 60 docker":                   "",
		"nice systemd-run --scope python t":   "",
		"sudo -u ssh python train.py":         "",
		"env":                                 "",
		"bash script.sh ssh":                  "",
		"ionice -c 3 chrt -b 0 ollama run it": "ollama",
	} {
		if got, _, _ := delegation(strings.Fields(line)); got != want {
			t.Errorf("%s: %q, want %q", line, got, want)
		}
	}
	if got, _, _ := delegation([]string{"bash", "-lc", "cd /w && exec docker run x"}); got != "docker" {
		t.Errorf("in a shell's command line: %q", got)
	}
}

func TestWhenSetsidReturnsAtOnce(t *testing.T) {
	for line, want := range map[string]bool{
		"setsid python train.py -w":  true,
		"nohup env A=1 setsid train": true,
		"setsid -f train":            true,
		"setsid -w train":            false,
		"setsid --wait -f train":     false,
		"timeout 60 setsid train":    false,
		"setsid --help":              false,
		"train setsid x":             false,
	} {
		if got := setsidReturnsAtOnce(strings.Fields(line)); got != want {
			t.Errorf("%s: %t", line, got)
		}
	}
}
