package systemd

import (
	"context"
	"errors"
	"os/exec"
	"slices"
	"sync"

	"github.com/gpurun/gpurun/internal/ui"
)

// scopeOptions are in the order in which systemd-run gained them: 236, 252.5 and 254.
// The last keeps a $ in an argument as it is.
var scopeOptions = []string{"--collect", "--property=OOMPolicy=continue", "--expand-environment=no"}

// shelter is settled, and told of, once in a process, however many jobs that detaches.
var shelter struct {
	settle, warn sync.Once
	login        Login
}

// Shelter returns the words to put before a command so that it runs in a scope of its
// own, or none if it is better left where it is. env is that command's environment.
// It turns linger on where logging out would end the command, and says what it did, or
// could not do.
func Shelter(env []string, log *ui.Log) (prefix []string) {
	shelter.settle.Do(func() { shelter.login = withLinger(AskLogin(), log) })
	// A job in its own scope holds no login open, and would end with the last one.
	if !shelter.login.Linger {
		return nil
	}
	prefix, err := findScopeCommand(env)
	if err != nil && shelter.login.EndsAtLogout() {
		shelter.warn.Do(func() { warnOfLogout(log, "it cannot have a systemd scope of its own", err) })
	}
	return prefix
}

func withLinger(login Login, log *ui.Log) Login {
	if login.Linger || !login.EndsAtLogout() {
		return login
	}
	if _, err := run(nil, "loginctl", "--no-ask-password", "enable-linger", ownUID()); err != nil {
		warnOfLogout(log, "linger cannot be turned on", err)
		log.Hint("stay logged in, or have an administrator run 'loginctl enable-linger " + ownUID() + "'")
		return login
	}
	log.Warn("linger", "turned on linger for your user, so that jobs outlive your logout; 'loginctl disable-linger' undoes that")
	login.Linger = true
	return login
}

func warnOfLogout(log *ui.Log, why string, cause error) {
	log.Warn("logout", "logging out will end the job: "+why+" ("+cause.Error()+")")
}

// findScopeCommand tries it first, since a systemd-run that fails never runs its command.
func findScopeCommand(env []string) ([]string, error) {
	program, err := exec.LookPath("systemd-run")
	if err != nil {
		return nil, err
	}
	for known := len(scopeOptions); ; known-- {
		prefix := slices.Concat([]string{program, "--user", "--scope", "--quiet"}, scopeOptions[:known], []string{"--"})
		_, err := run(env, append(prefix, "/bin/sh", "-c", ":")...)
		if err == nil {
			return prefix, nil
		}
		if known == 0 || errors.Is(err, context.DeadlineExceeded) {
			return nil, err
		}
	}
}
