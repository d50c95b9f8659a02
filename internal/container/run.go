// Package container makes a `docker run` or `podman run` part of a job. It uses only
// the engine's own command line.
//
//	run.go, options.go               read the command
//	cards.go, variables.go           give it the job's GPUs and variables
//	again.go                         make way for another attempt
//	engine.go, remote.go, toolkit.go talk to the engine, and say what it can do
//	container.go, ending.go          find the container's processes, and end them
//	minder.go, minding.go            the helper process that does so for a running job
package container

import (
	"errors"
	"path/filepath"
	"slices"

	"github.com/gpurun/gpurun/internal/ui/text"
)

// Every container of a job has the first label. Only one has each value of the second.
const (
	jobLabel     = "gpurun.job"
	attemptLabel = "gpurun.attempt"
)

// A Refusal is a command that cannot be a job, and what to write in its place.
type Refusal struct {
	error
	Hint string
}

func refuse(reason, hint string) error { return Refusal{errors.New(reason), hint} }

// A Run is a command of the form ENGINE [globals] [container] run [options] IMAGE [arguments].
type Run struct {
	words            []string
	verb             int // the place of "run"
	globals, options options
}

// Parse reports false for any other command.
func Parse(words []string) (Run, bool) {
	if len(words) == 0 || !text.Among(filepath.Base(words[0]), "docker podman podman-remote") {
		return Run{}, false
	}
	r := Run{words: words}
	r.globals, r.verb = readOptions(words, 1, globalSwitches)
	if r.verb < len(words) && words[r.verb] == "container" {
		var more options
		more, r.verb = readOptions(words, r.verb+1, globalSwitches)
		r.globals = append(r.globals, more...)
	}
	if r.verb >= len(words) || words[r.verb] != "run" {
		return Run{}, false
	}
	var image int
	r.options, image = readOptions(words, r.verb+1, runSwitches)
	onlyExplains := slices.Concat(r.globals, r.options).isOn("--help")
	return r, image < len(words) && !onlyExplains
}

// Check refuses what cannot be a job with that many GPUs. A count of less than one
// is not known yet.
func (r Run) Check(e Engine, count int) error {
	if r.options.isOn("-d --detach") {
		return refuse(
			"with -d the container would outlive its claim on the GPUs",
			"leave out -d, and write 'gpurun --detach "+e.Name()+" run ...'")
	}
	if err := r.checkCards(e, count); err != nil {
		return err
	}
	return e.checkLocal()
}

// A Job is what a container gets from its job.
type Job struct {
	ID string
	// Attempt is text that no other start of a container has.
	Attempt string
	Cards   Cards
	// Variables are NAME=value. The command's own settings win.
	Variables []string
}

// Words returns the command as it is to be run. The image and its arguments stay as they are.
func (r Run) Words(e Engine, job Job) []string {
	labels := []string{"--label", jobLabel + "=" + job.ID, "--label", attemptLabel + "=" + job.Attempt}
	return slices.Concat(r.words[:r.verb+1], labels, r.cardOptions(e, job.Cards), r.variableOptions(job), r.narrowed(job.Cards))
}

// Container returns the one that Words will start.
func (r Run) Container(e Engine, job Job) Container {
	restart := r.options.last("--restart")
	return Container{Engine: e, Label: attemptLabel + "=" + job.Attempt, Remove: r.options.isOn("--rm"), Restarts: restart != "" && restart != "no"}
}
