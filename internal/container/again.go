package container

import (
	"os"
	"slices"
	"strings"
)

// FreeName renames the container that has this command's --name, if one of those jobs
// left it. It returns the new name, or "".
func (r Run) FreeName(e Engine, jobs ...string) (string, error) {
	name := r.options.last("--name")
	if name == "" {
		return "", nil
	}
	// A failure means no such container, or is one that the command will tell of itself.
	answer, _ := e.ask("container", "inspect", "--format", `{{.Id}} {{index .Config.Labels "`+jobLabel+`"}}`, "--", name)
	id, job, _ := strings.Cut(answer, " ")
	if !isID(id) || job == "" || !slices.Contains(jobs, job) {
		return "", nil
	}
	name += "-" + short(id)
	_, err := e.ask("rename", id, name)
	return name, err
}

// FreeIDFile renames the --cidfile that an earlier attempt wrote. Engines refuse one that exists.
func (r Run) FreeIDFile() error {
	path := r.options.last("--cidfile")
	id := strings.TrimSpace(readFile(path, maxFile))
	if !isID(id) {
		return nil
	}
	return os.Rename(path, path+"-"+short(id))
}
