// Package client runs Slurm's own commands, and reads what they print. None of them
// needs slurmdbd.
package client

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/ui/text"
)

// A call is one run of one of Slurm's commands.
type call struct {
	args     []string
	patience time.Duration
	// env and dir are the caller's, unless they are set.
	env        []string
	dir, stdin string
}

// run returns the command's output, and what it said beside that. An error has Slurm's own words.
func (c call) run(ctx context.Context) (output, said string, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, c.args[0], c.args[1:]...)
	cmd.Env, cmd.Dir, cmd.WaitDelay = c.env, c.dir, time.Second
	if c.env == nil {
		// These would filter the jobs, or choose another cluster.
		cmd.Env = Without(os.Environ(), "SQUEUE_", "SCANCEL_", "SCONTROL_", "SLURM_CLUSTERS=", "SLURM_TIME_FORMAT=")
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(c.stdin), &stdout, &stderr
	err = cmd.Run()
	said = strings.ReplaceAll(strings.TrimSpace(stderr.String()), "\n", "; ")
	switch {
	case err == nil:
		return stdout.String(), said, nil
	case ctx.Err() != nil:
		return "", "", fmt.Errorf("%s gave no answer in %s: %s", c.args[0], text.Duration(c.patience), cmp.Or(said, "is the controller down?"))
	case said != "":
		return "", "", fmt.Errorf("%s (%w)", said, err)
	}
	return "", "", fmt.Errorf("%s: %w", c.args[0], err)
}

// Without returns an environment less the entries that begin in some ways.
func Without(env []string, prefixes ...string) []string {
	return slices.DeleteFunc(append([]string{}, env...), func(entry string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
	})
}
