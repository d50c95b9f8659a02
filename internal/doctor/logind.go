package doctor

import (
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/sys/users"
)

// systemdDirs hold logind's settings. A file hides one of its name further down.
var systemdDirs = []string{"etc/systemd", "run/systemd", "usr/local/lib/systemd", "usr/lib/systemd"}

// logindSettings are those of logind.conf(5) that decide what a logout ends.
type logindSettings struct {
	kill          bool
	only, exclude []string
}

func checkLogout() []Finding {
	if !readLogind(os.DirFS("/")).kills(users.Name(os.Geteuid())) {
		return nil
	}
	return []Finding{warn("logout", "logind kills your processes when you log out, --detach jobs too (KillUserProcesses or KillOnlyUsers)",
		"run 'loginctl enable-linger' once, and then 'systemd-run --user --scope gpurun --detach ...'; or have KillExcludeUsers name you")}
}

func (s logindSettings) kills(user string) bool {
	exclude := s.exclude
	if exclude == nil {
		exclude = []string{"root"}
	}
	switch {
	case slices.Contains(exclude, user):
		return false
	case len(s.only) > 0:
		return slices.Contains(s.only, user)
	}
	return s.kill
}

// readLogind takes KillUserProcesses to be off unless it is set, as the distributions
// build logind.
func readLogind(root fs.FS) (s logindSettings) {
	for _, file := range logindFiles(root) {
		content, _ := fs.ReadFile(root, file)
		s = s.with(string(content))
	}
	return s
}

// logindFiles returns the main file, and then the drop-ins in the order of their names.
func logindFiles(root fs.FS) []string {
	var main []string
	dropIns := map[string]string{}
	for _, dir := range slices.Backward(systemdDirs) {
		if found, _ := fs.Glob(root, dir+"/logind.conf"); found != nil {
			main = found
		}
		found, _ := fs.Glob(root, dir+"/logind.conf.d/*.conf")
		for _, file := range found {
			dropIns[path.Base(file)] = file
		}
	}
	files := main
	for _, name := range slices.Sorted(maps.Keys(dropIns)) {
		files = append(files, dropIns[name])
	}
	return files
}

// with applies one file:
//
//	[Login]
//	KillUserProcesses=yes
func (s logindSettings) with(content string) logindSettings {
	section := ""
	for line := range strings.Lines(strings.ReplaceAll(content, "\\\n", " ")) {
		key, value, _ := strings.Cut(line, "=")
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		switch {
		case strings.HasPrefix(key, "["):
			section = key
		case section != "[Login]":
		case key == "KillUserProcesses":
			s.kill = slices.Contains([]string{"1", "yes", "y", "true", "t", "on"}, strings.ToLower(value))
		case key == "KillOnlyUsers":
			s.only = extend(s.only, value)
		case key == "KillExcludeUsers":
			s.exclude = extend(s.exclude, value)
		}
	}
	return s
}

// extend adds to a list. An empty value clears it.
func extend(list []string, value string) []string {
	if value == "" {
		return []string{}
	}
	return append(list, strings.Fields(value)...)
}
