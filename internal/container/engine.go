package container

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/ui/text"
)

const (
	// enginePatience bounds one command.
	enginePatience = 20 * time.Second

	// engineVariables say which engine a client reaches, and which store it opens.
	engineVariables = "DOCKER_HOST DOCKER_CONTEXT DOCKER_CONFIG DOCKER_API_VERSION CONTAINER_HOST CONTAINER_CONNECTION " +
		"CONTAINERS_CONF CONTAINERS_STORAGE_CONF STORAGE_DRIVER STORAGE_OPTS HOME XDG_RUNTIME_DIR XDG_CONFIG_HOME XDG_DATA_HOME"
	// podmanGlobals do likewise, and may also come after "run".
	podmanGlobals = "-r --remote --url --connection --root --runroot --imagestore --storage-driver --storage-opt --tmpdir " +
		"--transient-store --db-backend --module --namespace --volumepath --cgroup-manager --events-backend --runtime --conmon"
)

// An Engine is how to reach the engine that a command uses.
type Engine struct {
	Program string   `json:"program"`
	Podman  bool     `json:"podman,omitzero"`
	Options []string `json:"options,omitzero"`
	// Env has those of engineVariables that are set.
	Env []string `json:"environment,omitzero"`
}

// NewEngine takes the client's path and environment.
func NewEngine(program string, env []string) Engine {
	program, _ = filepath.Abs(program)
	return Engine{
		Program: program, Podman: isPodman(program),
		Env: slices.DeleteFunc(slices.Clone(env), func(entry string) bool { return !isEngineVariable(entry) }),
	}
}

// Engine is NewEngine with the command's own options.
func (r Run) Engine(program string, env []string) Engine {
	e := NewEngine(program, env)
	globals := slices.DeleteFunc(slices.Clone(r.globals), func(o option) bool { return text.Among(o.name, "--out --noout") })
	if e.Podman {
		globals = append(globals, r.options.named(podmanGlobals)...)
	}
	e.Options = globals.words()
	return e
}

// isPodman also knows a `docker` that is a link to podman, or the script of podman-docker.
func isPodman(program string) bool {
	const longestScript = 1024
	target, _ := filepath.EvalSymlinks(program)
	if strings.HasPrefix(filepath.Base(program), "podman") || strings.HasPrefix(filepath.Base(target), "podman") {
		return true
	}
	return regexp.MustCompile(`(?m)^exec \S*podman "\$@"`).MatchString(readFile(program, longestScript))
}

func isEngineVariable(entry string) bool {
	name, _, _ := strings.Cut(entry, "=")
	return text.Among(name, engineVariables)
}

// Name is for messages.
func (e Engine) Name() string { return filepath.Base(e.Program) }

func (e Engine) getenv(name string) string {
	for _, entry := range slices.Backward(e.Env) {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value
		}
	}
	return ""
}

// ask runs the client, and returns its output.
func (e Engine) ask(args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), enginePatience)
	defer cancel()
	cmd := exec.CommandContext(ctx, e.Program, slices.Concat(e.Options, args)...)
	cmd.Env = append(slices.DeleteFunc(os.Environ(), isEngineVariable), e.Env...)
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	if ctx.Err() != nil {
		return "", fmt.Errorf("%s %s: no answer", e.Name(), args[0])
	}
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		complaint, _, _ := strings.Cut(strings.TrimSpace(string(failed.Stderr)), "\n")
		return "", fmt.Errorf("%s %s: %s", e.Name(), args[0], cmp.Or(complaint, failed.Error()))
	}
	return strings.TrimSpace(string(out)), err
}
