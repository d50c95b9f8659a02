package launch

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/container"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/supervisor"
)

// plainWrappers run their command as the same user, and with the same engine.
const plainWrappers = "env nohup nice ionice stdbuf numactl taskset chrt prlimit timeout time flock unbuffer"

// A containerCommand is a `docker run` or `podman run`, behind any plain wrappers.
type containerCommand struct {
	wrappers []string
	run      container.Run
	engine   container.Engine
}

func findContainer(command []string) (c containerCommand, found bool) {
	var settings []string
	for inner := command; len(inner) > 0; {
		if c.run, found = container.Parse(inner); found {
			program, err := supervisor.LookPath(inner[0])
			c.wrappers, c.engine = command[:len(command)-len(inner)], c.run.Engine(program, append(os.Environ(), settings...))
			return c, err == nil
		}
		name := filepath.Base(inner[0])
		if !text.Among(name, plainWrappers) {
			break
		}
		next, _, _ := unwrap(inner)
		if name == "env" {
			settings = append(settings, inner[1:len(inner)-len(next)]...)
		}
		if slices.ContainsFunc(settings, changesProgram) {
			break
		}
		inner = next
	}
	return c, false
}

// changesProgram takes an argument of env.
func changesProgram(word string) bool {
	return strings.HasPrefix(word, "-") || strings.HasPrefix(word, "PATH=")
}

// CheckContainer refuses a container that cannot be a job, before it waits for anything.
func CheckContainer(spec job.Spec) error {
	c, found := findContainer(spec.Command)
	if !found {
		return nil
	}
	err := c.run.Check(c.engine, spec.Count)
	if refusal, ok := errors.AsType[container.Refusal](err); ok {
		return report.Failure{Err: err, Hint: refusal.Hint, Status: report.OwnError}
	}
	return err
}

// variablesToPass are those of the job's environment that a container needs, besides its cards.
func (l Launcher) variablesToPass(r Request, g machine.Grant) []string {
	env, names := l.environment(r, g), []string{"CUDA_DEVICE_ORDER"}
	inSweep := slices.ContainsFunc(env, func(entry string) bool { return strings.HasPrefix(entry, job.ParameterPrefix) })
	if inSweep {
		names = append(names, "OMP_NUM_THREADS")
	}
	for _, entry := range defaultVariables(r, g, l.besideReservation(r, g)) {
		name, _, _ := strings.Cut(entry, "=")
		names = append(names, name)
	}
	return slices.DeleteFunc(env, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return !slices.Contains(names, name) && !strings.HasPrefix(name, "GPURUN_JOB_") && !strings.HasPrefix(name, job.ParameterPrefix)
	})
}

// apptainerVariables carry the job's cards and variables past Apptainer's --cleanenv.
func (l Launcher) apptainerVariables(r Request, g machine.Grant) (list []string) {
	const visible = "CUDA_VISIBLE_DEVICES="
	// They would also beat the command's own setting.
	if slices.ContainsFunc(r.Command, func(word string) bool { return strings.Contains(word, visible) }) {
		return nil
	}
	for command := r.Command; len(command) > 0 && list == nil; command, _, _ = unwrap(command) {
		for _, prefix := range container.ApptainerPrefixes(command[0]) {
			for _, entry := range withDefaults(g.CUDAVariables(r.naming()), l.variablesToPass(r, g)) {
				list = append(list, prefix+entry)
			}
		}
	}
	return list
}

// engineInScript returns "docker" or "podman", if the text of a shell's command line or
// script starts a container with it. That is a guess, for warnings only.
func engineInScript(command []string) string {
	if !isScript(command) {
		return ""
	}
	script := strings.Join(command[1:], "\n")
	if at := slices.IndexFunc(command, func(word string) bool { return strings.HasSuffix(word, ".sh") }); at >= 0 {
		script = container.ReadScript(command[at])
	}
	return container.EngineIn(script)
}

// podmanWarnings is for a container that descends from the job, but has no GPU from it.
func podmanWarnings(command []string) []machine.Warning {
	if _, found := findContainer(command); found {
		return nil
	}
	for ; len(command) > 0; command, _, _ = unwrap(command) {
		program := filepath.Base(command[0])
		starts := program == "podman" && slices.ContainsFunc(command, func(word string) bool { return text.Among(word, "run exec start compose") })
		if starts || program == "podman-compose" || engineInScript(command) == "podman" {
			return []machine.Warning{{
				Kind: "container", Text: "gpurun cannot give the job's GPUs to a container that is started in this way",
				Hint: "put gpurun directly before 'podman run', or pass on $GPURUN_JOB_GPU_UUIDS yourself",
			}}
		}
	}
	return nil
}
