// Package systemd keeps a detached job from ending with the login that it came from.
//
// A process stays in the scope of its login or tmux pane, whatever its session. systemd
// stops that scope at logout on some systems, and when the kernel kills any one process
// in it for memory. A scope under the user's own manager escapes both, but that manager
// outlasts the last login only with linger.
package systemd

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gpurun/gpurun/internal/sys/procfs"
	"github.com/gpurun/gpurun/internal/sys/users"
)

// patience is for a bus that does not answer.
const patience = 10 * time.Second

// A Login is what becomes of the caller's processes. Without systemd it is zero.
type Login struct {
	Linger bool
	// kills means that logind stops this user's login scopes at logout.
	kills bool
	// cgroup is the caller's: /user.slice/user-1000.slice/session-7.scope.
	cgroup string
}

// AskLogin asks logind, since its defaults differ between distributions.
func AskLogin() Login {
	// With no session named, these are logind's own properties.
	settings, err := run(nil, "loginctl", "show-session", "--property=KillUserProcesses", "--property=KillOnlyUsers", "--property=KillExcludeUsers")
	if err != nil {
		return Login{}
	}
	// This fails for a user who neither lingers nor is logged in.
	user, _ := run(nil, "loginctl", "show-user", ownUID(), "--property=Linger")
	membership, _ := os.ReadFile("/proc/self/cgroup")
	return Login{
		Linger: property(user, "Linger") == "yes",
		kills:  kills(settings, users.Name(os.Geteuid())),
		cgroup: unitPath(string(membership)),
	}
}

// EndsAtLogout reports whether logging out ends a process that stays where the caller is.
func (l Login) EndsAtLogout() bool {
	switch {
	case strings.Contains(l.cgroup, "/user@"):
		return !l.Linger
	case strings.HasPrefix(l.cgroup, "/system.slice/"):
		return false
	}
	return l.kills
}

// kills follows logind.conf(5).
func kills(settings, user string) bool {
	only := strings.Fields(property(settings, "KillOnlyUsers"))
	exclude := strings.Fields(property(settings, "KillExcludeUsers"))
	if len(exclude) == 0 {
		exclude = []string{"root"}
	}
	switch {
	case slices.Contains(exclude, user):
		return false
	case len(only) > 0:
		return slices.Contains(only, user)
	}
	return property(settings, "KillUserProcesses") == "yes"
}

// property finds a line such as "Linger=yes".
func property(shown, name string) string {
	for line := range strings.Lines(shown) {
		if value, found := strings.CutPrefix(line, name+"="); found {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// unitPath reads /proc/self/cgroup, whose lines are of version 1 or 2:
//
//	1:name=systemd:/user.slice/user-1000.slice/session-7.scope
//	0::/user.slice/user-1000.slice/session-7.scope
func unitPath(membership string) string {
	for controllers, path := range procfs.Memberships(membership) {
		if controllers == "" || controllers == "name=systemd" {
			return path
		}
	}
	return ""
}

func ownUID() string { return strconv.Itoa(os.Geteuid()) }

// run returns what a program printed. It has no stdin and no terminal, so it can ask nothing.
func run(env []string, command ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var complaint strings.Builder
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env, cmd.Stderr, cmd.WaitDelay = env, &complaint, time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	printed, err := cmd.Output()
	firstLine, _, _ := strings.Cut(complaint.String(), "\n")
	switch {
	case err == nil:
		return string(printed), nil
	case ctx.Err() != nil:
		return "", fmt.Errorf("%s does not answer: %w", command[0], ctx.Err())
	case firstLine != "":
		return "", fmt.Errorf("%s: %s", command[0], firstLine)
	}
	return "", fmt.Errorf("%s: %w", command[0], err)
}
