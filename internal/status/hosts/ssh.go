package hosts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/gpurun/gpurun/internal/ui/text"
)

// maxOutput bounds each of a host's stdout and stderr.
const maxOutput = 8 << 20

var errTooLong = errors.New("its answer is over " + text.Bytes(maxOutput))

// The statuses that are not gpurun's.
const (
	notFound  = 127
	sshFailed = 255
)

// A Question is what each host is asked.
type Question struct {
	// Timeout is for the whole exchange. ssh's ConnectTimeout covers only its start.
	Timeout time.Duration
	// Mine asks for the jobs of the user that ssh logs in as.
	Mine bool
	// DriverTimeout, unless zero, is passed on.
	DriverTimeout time.Duration
}

// remoteCommand is for any login shell, and one that ssh starts has no personal
// directory in PATH. The echo ends a last line of start-up noise.
func (q Question) remoteCommand() string {
	script := `PATH="$HOME/.local/bin:$PATH"; echo; exec gpurun status --json`
	if q.Mine {
		script += " --mine"
	}
	if q.DriverTimeout > 0 {
		script += fmt.Sprintf(" --driver-timeout %.3f", q.DriverTimeout.Seconds())
	}
	return "sh -c '" + script + "'"
}

func (q Question) ssh(ctx context.Context, host string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "ssh",
		"-o", "BatchMode=yes",
		// These may be configured for logins, and would break a command or lend the host too much.
		"-T", "-a", "-x", "-o", "RemoteCommand=none", "-o", "ClearAllForwardings=yes",
		// This uses a master connection, and leaves no new one behind.
		"-o", "ControlMaster=no",
		"--", host, q.remoteCommand())
	// Options do not reach the ssh to a jump host. With no terminal and no askpass it cannot prompt.
	cmd.Env = append(os.Environ(), "SSH_ASKPASS_REQUIRE=never")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	// Its group has the proxies too.
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	// A master connection may keep the pipes open.
	cmd.WaitDelay = time.Second
	return cmd
}

// ask returns a host's answer, or why there is none by the end of ctx.
func (q Question) ask(ctx context.Context, host string) Answer {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	stdout, stderr := &capped{overflow: stop}, &capped{overflow: stop}
	cmd := q.ssh(ctx, host)
	cmd.Stdout, cmd.Stderr = stdout, stderr
	if err := cmd.Start(); err != nil {
		return failed(host, cmp.Or(context.Cause(ctx), err))
	}
	exit, exited := errors.AsType[*exec.ExitError](cmd.Wait())
	if exited && ctx.Err() == nil {
		return failed(host, cause(exit.ExitCode(), string(stderr.content)))
	}
	// A whole status counts even if something that the login started held the session open.
	answer, err := parseAnswer(host, stdout.content)
	if err != nil {
		return failed(host, cmp.Or(context.Cause(ctx), err))
	}
	return answer
}

// capped keeps up to maxOutput bytes.
type capped struct {
	content  []byte
	overflow context.CancelCauseFunc
}

func (c *capped) Write(p []byte) (int, error) {
	if len(c.content)+len(p) > maxOutput {
		c.overflow(errTooLong)
		return 0, errTooLong
	}
	c.content = append(c.content, p...)
	return len(p), nil
}

// cause picks the telling line from among banners and start-up noise.
func cause(status int, stderr string) error {
	var last, telling string
	for line := range strings.Lines(stderr) {
		line = strings.TrimSpace(line)
		if line == "" {
			continue
		}
		last = line
		if tells(status, line) {
			telling = line
		}
	}
	switch {
	case status == notFound:
		return errors.New("gpurun not found on PATH or in ~/.local/bin")
	case telling != "":
		return errors.New(shorten(telling))
	case last != "":
		return errors.New(last)
	}
	return fmt.Errorf("ended with status %d, and gave no reason", status)
}

// tells spots gpurun's error, and ssh's. That of a jump host is followed by a vaguer one.
func tells(status int, line string) bool {
	if status != sshFailed {
		return strings.HasPrefix(line, "gpurun: ") && !strings.HasPrefix(line, "gpurun: hint: ")
	}
	return strings.HasPrefix(line, "ssh: ") || strings.Contains(line, ": Permission denied (") ||
		strings.HasPrefix(line, "Host key verification failed") || strings.Contains(line, ": open failed: ")
}

// shorten puts the cause first, since a line is cut at its end:
//
//	ssh: connect to host lab1 port 22: Connection refused
//	ana@lab1: Permission denied (publickey,password).
func shorten(line string) string {
	if rest, ok := strings.CutPrefix(line, "ssh: connect to host "); ok {
		where, why, _ := strings.Cut(rest, ": ")
		return why + " (" + where + ")"
	}
	if who, methods, ok := strings.Cut(line, ": Permission denied "); ok && !strings.Contains(who, " ") {
		return "Permission denied; " + who + " needs a key " + strings.TrimSuffix(methods, ".")
	}
	return line
}
