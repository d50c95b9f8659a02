package history

import (
	"fmt"
	"hash/fnv"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/ui/text"
)

const (
	// lessons is how many of the latest runs are heeded.
	lessons = 5
	// longEnough is how long a run that did not succeed must have lasted to teach.
	longEnough = 10 * time.Minute
	// noScript is the key of a command that has no script, such as `python -c`.
	noScript = "0"
)

// A Key says which runs are alike.
type Key struct {
	Command string `json:"command"`
	Script  string `json:"script"`
}

// KeyOf returns the key of a command that is run in dir.
func KeyOf(dir string, command []string) Key {
	k := Key{Command: digest(append([]string{dir}, command...)...), Script: noScript}
	if script := scriptOf(dir, command); script != "" {
		k.Script = digest(script)
	}
	return k
}

func digest(words ...string) string {
	h := fnv.New64a()
	_, _ = h.Write([]byte(strings.Join(words, "\x00")))
	return fmt.Sprintf("%016x", h.Sum64())
}

// runners run what their arguments name. Versions are cut off: python3.12.
var runners = []string{
	"python", "ipython", "pypy", "bash", "sh", "dash", "zsh", "julia", "Rscript", "node", "perl", "java",
	"torchrun", "accelerate", "deepspeed", "mpirun", "mpiexec", "srun", "uv", "poetry", "pixi", "conda", "mamba", "micromamba",
	"env", "nohup", "nice", "time", "timeout", "taskset", "numactl", "stdbuf", "apptainer", "singularity",
}

var scriptSuffixes = []string{".py", ".sh", ".jl", ".R", ".js", ".pl", ".jar", ".ipynb"}

func isRunner(word string) bool {
	return slices.Contains(runners, strings.TrimRight(filepath.Base(word), "0123456789."))
}

// scriptOf returns what a command runs, whatever its arguments.
func scriptOf(dir string, command []string) string {
	absolute := func(path string) string {
		if filepath.IsAbs(path) {
			return filepath.Clean(path)
		}
		return filepath.Join(dir, path)
	}
	if !isRunner(command[0]) {
		if strings.Contains(command[0], "/") {
			return absolute(command[0])
		}
		return dir + "\x00" + command[0]
	}
	for i := 1; i < len(command); i++ {
		word := command[i]
		switch {
		case word == "-c":
			return ""
		case word == "-m" && i+1 < len(command) && !strings.HasPrefix(command[i+1], "torch.distributed."):
			return dir + "\x00-m " + command[i+1]
		case isRunner(word):
			continue
		}
		if isScript(absolute(word)) {
			return absolute(word)
		}
	}
	return ""
}

func isScript(path string) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	return slices.Contains(scriptSuffixes, filepath.Ext(path)) || info.Mode()&0o111 != 0
}

// A Lesson is what earlier runs say that a job needs on each GPU.
type Lesson struct {
	Peak, Need int64
	// Exact is false if the runs were of the same script with other arguments.
	Exact bool
}

// Learn looks at the latest runs of the same command, or else of the same script.
func (s Store) Learn(k Key) (Lesson, bool) {
	names, _ := s.names()
	peak := s.peakOf(names, "-"+k.Command+"-")
	exact := peak > 0
	if !exact && k.Script != noScript {
		peak = s.peakOf(names, "-"+k.Script+suffix)
	}
	// The peak is sampled, so it may have been missed by a little.
	const step = 128 * text.MiB
	need := peak + max(peak/10, 256*text.MiB)
	return Lesson{Peak: peak, Need: (need + step - 1) / step * step, Exact: exact}, peak > 0
}

func (s Store) peakOf(names []string, part string) (most int64) {
	heeded := 0
	for _, name := range slices.Backward(names) {
		if !strings.Contains(name, part) {
			continue
		}
		r, ok := s.read(name)
		peak, _ := Peak(r.GPUs)
		// A run that died early never reached its size.
		diedEarly := r.ExitCode != 0 && r.Lasted() < longEnough
		if !ok || peak <= 0 || peak > 1<<50 || diedEarly {
			continue
		}
		most = max(most, peak)
		heeded++
		if heeded == lessons {
			break
		}
	}
	return most
}
