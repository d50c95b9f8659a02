package systemd

import (
	"slices"
	"strings"
	"testing"
)

func TestWhomLogindKills(t *testing.T) {
	for settings, want := range map[string]string{
		"KillUserProcesses=no\nKillOnlyUsers=\nKillExcludeUsers=\n":           "",
		"KillUserProcesses=yes\n":                                             "ana ben",
		"KillExcludeUsers=ana\nKillUserProcesses=yes\n":                       "root ben",
		"KillUserProcesses=no\nKillOnlyUsers=ana ben\nKillExcludeUsers=ben\n": "ana",
	} {
		killed := slices.DeleteFunc([]string{"root", "ana", "ben"}, func(user string) bool { return !kills(settings, user) })
		if got := strings.Join(killed, " "); got != want {
			t.Errorf("%q kills %q, want %q", settings, got, want)
		}
	}
}

func TestWhatALogoutEnds(t *testing.T) {
	const (
		login     = "0::/user.slice/user-1000.slice/session-7.scope\n"
		oldLogin  = "4:devices:/system.slice/ssh.service\n1:name=systemd:/user.slice/user-1000.slice/session-7.scope\n"
		tmuxPane  = "0::/user.slice/user-1000.slice/user@1000.service/tmux-spawn-1f.scope\n"
		inService = "0::/system.slice/cron.service\n"
	)
	for _, c := range []struct {
		membership          string
		kills, linger, ends bool
	}{
		{membership: login},
		{membership: login, kills: true, linger: true, ends: true},
		{membership: oldLogin, kills: true, ends: true},
		{membership: tmuxPane, ends: true},
		{membership: tmuxPane, kills: true, linger: true},
		{membership: inService, kills: true},
	} {
		if (Login{Linger: c.linger, kills: c.kills, cgroup: unitPath(c.membership)}).EndsAtLogout() != c.ends {
			t.Errorf("wrong for %+v", c)
		}
	}
}
