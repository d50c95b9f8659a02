package e2e

import (
	"os"
	"regexp"
	"testing"
)

func TestADetachedJobsScope(t *testing.T) {
	membership, _ := os.ReadFile("/proc/self/cgroup")
	if regexp.MustCompile(`/user@|:/system\.slice/`).Match(membership) {
		t.Skip("the tests run in a systemd service, which decides what a logout ends")
	}
	const spares, kills = "KillUserProcesses=no\n", "KillUserProcesses=yes\n"
	for name, c := range map[string]struct {
		logind       string
		files        []string
		says, doctor string
		scoped       bool
	}{
		"no linger, and no need": {logind: spares},
		"linger":                 {logind: spares, files: []string{"linger"}, scoped: true},
		"linger is turned on":    {logind: kills, scoped: true, says: "turned on linger.*'loginctl disable-linger'", doctor: "--detach will turn on"},
		"linger is forbidden":    {logind: kills, files: []string{"no-linger"}, says: "logging out will end the job.*Access denied"},
		"no user manager":        {logind: kills, files: []string{"linger", "no-bus"}, says: "logging out will end the job.*Failed to connect"},
	} {
		t.Run(name, func(t *testing.T) {
			m := unattended(t, "idle-1")
			m.Write("logind", c.logind)
			for _, file := range c.files {
				m.Write(file, "")
			}
			if c.doctor != "" {
				m.Run("gpurun doctor").Prints(c.doctor)
				equal(t, "doctor turned linger on", m.Exists("linger"), false)
			}
			r := m.Run(`gpurun -q --detach sh -c 'echo "[$INVOCATION_ID]"'`).Exits(0).Prints(`\A\w{8}\n\z`)
			if c.says == "" {
				r.Omits("gpurun:")
			} else {
				r.Says(c.says)
			}
			m.Run("gpurun await --all").Exits(0)
			equal(t, "it has a scope", m.Run("gpurun logs").Stdout != "[]\n", c.scoped)
			if c.scoped {
				m.Run("cat systemd-calls").Prints("OOMPolicy=continue -- /.*gpurun")
			}
		})
	}
}
