package doctor

import (
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func TestWhomLogindKills(t *testing.T) {
	const (
		main, on, off = "etc/systemd/logind.conf", "KillUserProcesses=yes", "KillUserProcesses=no"
		etc, lib      = "etc/systemd/logind.conf.d/", "usr/lib/systemd/logind.conf.d/"
	)
	for name, c := range map[string]struct {
		files map[string]string
		want  string
	}{
		"no logind":                {nil, ""},
		"a comment":                {map[string]string{main: "#" + on}, ""},
		"another section":          {map[string]string{main: "[Other]\n" + on}, ""},
		"all but root":             {map[string]string{main: " KillUserProcesses = True "}, "ana ben"},
		"root too":                 {map[string]string{main: on + "\nKillExcludeUsers=ana"}, "root ben"},
		"only some, even when off": {map[string]string{main: off + "\nKillOnlyUsers=ana \\\n ben\nKillExcludeUsers=ben"}, "ana"},
		"a list cleared":           {map[string]string{main: "KillOnlyUsers=ana", etc + "a.conf": "KillOnlyUsers="}, ""},
		"a drop-in wins":           {map[string]string{main: off, lib + "a.conf": on}, "ana ben"},
		"the last name wins":       {map[string]string{etc + "a.conf": on, lib + "b.conf": off}, ""},
		"/etc hides /usr":          {map[string]string{etc + "a.conf": "", lib + "a.conf": on, main: "", "usr/lib/systemd/logind.conf": on}, ""},
	} {
		root := fstest.MapFS{}
		for path, content := range c.files {
			root[path] = &fstest.MapFile{Data: []byte("[Login]\n" + content)}
		}
		settings := readLogind(root)
		killed := slices.DeleteFunc([]string{"root", "ana", "ben"}, func(user string) bool { return !settings.kills(user) })
		if got := strings.Join(killed, " "); got != c.want {
			t.Errorf("%s: kills %q, want %q", name, got, c.want)
		}
	}
}
