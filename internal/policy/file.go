package policy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/gpurun/gpurun/internal/sys/slowfs"
	"github.com/gpurun/gpurun/internal/sys/slurmjob"
	"github.com/gpurun/gpurun/internal/sys/users"
	"github.com/gpurun/gpurun/internal/ui/text"
)

const (
	// Variable names the file, in place of DefaultPath.
	Variable = "GPURUN_POLICY"
	// DefaultPath is where the administrator puts the file.
	DefaultPath = "/etc/gpurun/policy.toml"

	maxBytes    = 256 << 10
	maxWarnings = 10
	// patience is the wait for the file's file system.
	patience = 2 * time.Second
)

// Load reads the house rules. Inside a Slurm job there are none.
func Load(ctx context.Context) Policy {
	policy, _ := load(ctx, Path())
	return policy
}

// Path returns where the file is looked for, or "" if it is not.
func Path() string {
	path := cmp.Or(os.Getenv(Variable), DefaultPath)
	if path == os.DevNull || slurmjob.Step() != "" {
		return ""
	}
	if absolute, err := filepath.Abs(path); err == nil {
		return absolute
	}
	return path
}

// load also returns the version of the file that was read.
func load(ctx context.Context, path string) (Policy, version) {
	if path == "" {
		return Policy{}, version{}
	}
	type result struct {
		policy  Policy
		version version
	}
	r, err := slowfs.Within(ctx, patience, func() (result, error) {
		// The version comes first, so that a change during the reading is seen later.
		v := versionOf(path)
		return result{version: v, policy: read(path)}, nil
	})
	if err != nil {
		return unusable(path, err), version{}
	}
	return r.policy.withNames(), r.version
}

func read(path string) Policy {
	content, err := readFile(path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if errors.Is(err, fs.ErrNotExist) && path == DefaultPath && !exists(path) {
		return Policy{}
	}
	hidden := whyHidden(path)
	if errors.Is(err, fs.ErrPermission) && hidden != "" {
		err = fmt.Errorf("%w, since %s", err, hidden)
	}
	if err != nil {
		return unusable(path, err)
	}
	policy := parse(path, content)
	if policy.fault == "" {
		policy.Source = content
	}
	if hidden != "" {
		policy.Hidden = text.Safe(path) + ": its rules do not bind the users who cannot read it, since " + hidden
	}
	return policy
}

// exists is also true of a link that leads nowhere.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func readFile(path string) ([]byte, error) {
	// Opening a FIFO would otherwise wait for a writer.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	content, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if len(content) > maxBytes {
		return nil, fmt.Errorf("it is larger than %s", text.Bytes(maxBytes))
	}
	return content, err
}

// withNames asks the system about the file's names. The caller comes first, since
// a service that has timed out is not asked again at once.
func (p Policy) withNames() Policy {
	var failures []string
	if _, err := p.lookUp(os.Geteuid()); err != nil {
		failures = append(failures, fmt.Sprintf("%s: cannot look up your name or groups (%v), so their rules are left out; a waiting job tries again", text.Safe(p.Path), err))
	}
	p.Warnings = firstFew(p.Path, slices.Concat(failures, p.Warnings, p.unknownNames()))
	return p
}

// unknownNames warns of users and groups that the system does not know. Their rules
// stay, since the account may be made tomorrow.
func (p Policy) unknownNames() (warnings []string) {
	userNames, groupNames := p.names()
	for _, name := range users.Unknown(userNames) {
		warnings = append(warnings, fmt.Sprintf("%s: there is no user %q on this machine", text.Safe(p.Path), text.Cut(name, 64)))
	}
	for _, name := range users.UnknownGroups(groupNames) {
		warnings = append(warnings, fmt.Sprintf("%s: there is no group %q on this machine", text.Safe(p.Path), text.Cut(name, 64)))
	}
	return warnings
}

func firstFew(path string, warnings []string) []string {
	if len(warnings) <= maxWarnings {
		return warnings
	}
	rest := text.Count(len(warnings)-maxWarnings, "more mistake", "more mistakes")
	return append(warnings[:maxWarnings], text.Safe(path)+": and "+rest)
}
