package launch

import (
	"path/filepath"
	"slices"

	"github.com/gpurun/gpurun/internal/ui/text"
)

// A delegator is a program that hands its work to a daemon outside the job.
type delegator struct {
	names string
	// verbs, if there are any, must be among the arguments, and unless must not.
	verbs, unless string
	// form is the one that works.
	form string
}

const (
	composeForm   = "give the service 'runtime: nvidia', and NVIDIA_VISIBLE_DEVICES=${GPURUN_JOB_GPU_UUIDS} in its environment"
	dockerRunForm = "put gpurun directly before 'docker run', inside any script and after any sudo"
)

var delegators = []delegator{
	{names: "docker nerdctl", verbs: "compose", form: composeForm},
	{names: "docker-compose", form: composeForm},
	{names: "docker", verbs: "run", unless: "exec --help", form: dockerRunForm},
	{names: "docker nerdctl", verbs: "run exec start", unless: "--help", form: "run gpurun inside the container, and mount the state directory"},
	{names: "tmux", form: "put gpurun inside: tmux new 'gpurun COMMAND'"},
	{names: "screen", form: "put gpurun inside: screen gpurun COMMAND"},
	{names: "ray", verbs: "start", unless: "--block", form: "keep the server in the job: gpurun ray start --block"},
	{names: "ray", verbs: "submit exec", form: "wrap the server instead: gpurun ray start --block"},
	{names: "ollama", verbs: "run", form: "wrap the server instead: gpurun ollama serve"},
	{names: "srun", form: "put gpurun inside: srun gpurun COMMAND"},
	{names: "sbatch", form: "put 'exec gpurun COMMAND' in the batch script"},
	{names: "ssh", form: "put gpurun inside: ssh HOST gpurun COMMAND"},
	{names: "systemd-run", unless: "--scope", form: "put gpurun inside: systemd-run gpurun COMMAND"},
}

func (d delegator) matches(command []string) bool {
	hasOneOf := func(list string) bool {
		return slices.ContainsFunc(command[1:], func(arg string) bool { return text.Among(arg, list) })
	}
	hasVerb := d.verbs == "" || hasOneOf(d.verbs)
	return text.Among(filepath.Base(command[0]), d.names) && hasVerb && !hasOneOf(d.unless)
}

// delegation reports whether a command's work is beyond reach, behind any wrappers.
func delegation(command []string) (program, form string, found bool) {
	if _, contained := findContainer(command); contained {
		return "", "", false
	}
	for len(command) > 0 {
		at := slices.IndexFunc(delegators, func(d delegator) bool { return d.matches(command) })
		if at >= 0 {
			return filepath.Base(command[0]), delegators[at].form, true
		}
		if engineInScript(command) == "docker" {
			return "docker", dockerRunForm, true
		}
		command, _, _ = unwrap(command)
	}
	return "", "", false
}
