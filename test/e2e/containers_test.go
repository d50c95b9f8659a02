package e2e

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

// The real engines are in test/containers. Here the client only notes its arguments, and fails.
func withStandInClients(t *testing.T) *rig.Machine {
	m := machine(t, "idle-4")
	for _, name := range []string{"docker", "podman"} {
		m.Write(name, "#!/bin/sh\necho \"$*\" >>called\nexit 125")
	}
	return m.With("PATH=" + m.Dir + ":" + rig.Bin + ":/usr/bin:/bin")
}

func TestAContainerThatCannotBeAJobIsRefusedAtOnce(t *testing.T) {
	m := withStandInClients(t)
	for line, hint := range map[string]string{
		"docker run -dit image":                           "gpurun --detach docker run",
		"--detach podman run --device nvidia.com/gpu=2 i": "gpurun --devices 2",
		"env DOCKER_HOST=ssh://other docker run image":    "engine's own host",
		"timeout 1h podman --remote run image":            "engine's own host",
	} {
		m.Run("gpurun " + line).Exits(125).Says("hint: .*" + hint).Omits("using GPU")
	}

	m.Write("config.json", `{"currentContext": "other"}`)
	m.Run("mkdir -p contexts/meta/1f").Exits(0)
	m.Write("contexts/meta/1f/meta.json", `{"Name": "other", "Endpoints": {"docker": {"Host": "ssh://other"}}}`)
	saved := m.With("DOCKER_HOST=", "DOCKER_CONFIG="+m.Dir)
	saved.Run("gpurun docker run image").Exits(125).Says("remote engine .ssh://other")
	saved.Run("gpurun doctor").Prints("^warn +containers +docker .*remote engine")
	equal(t, "calls of the client", m.Read("called"), "")
}

func TestWhatCannotBeRewrittenGetsAWarning(t *testing.T) {
	m := withStandInClients(t)
	m.Write("job.sh", "cd .\ndocker run image")
	m.Write("sudo", "#!/bin/sh\n")
	for line, hint := range map[string]string{
		"docker compose run train":      "GPURUN_JOB_GPU_UUIDS",
		"docker exec box run":           "run gpurun inside",
		"sudo docker run image":         "after any sudo",
		"bash job.sh":                   "directly before 'docker run'",
		"sh -c 'cd . && podman run im'": "directly before 'podman run'",
	} {
		m.Run("gpurun " + line).Says("hint: .*" + hint)
	}
	m.Run("gpurun docker run image").Exits(125).Omits("daemon|still be running")
}

func TestPodmansSharedHelpersOutliveAnyJob(t *testing.T) {
	for _, options := range []string{"--grace 5m", "--grace 0", "--wait-children"} {
		t.Run(options, func(t *testing.T) {
			m := machine(t, "idle-1")
			const helper = "daemon [ setsid name %s count TERM hit ready shared hold %s ] "
			p := m.Start("gpurun " + options + " simjob " + fmt.Sprintf(helper, "aardvark-dns", "--config /run/networks/aardvark-dns") +
				fmt.Sprintf(helper, "slirp4netns", "/run/netns/rootless-netns-1") + "ready top await over")
			shared := m.Ready("shared", 2)
			m.PID("top") // the forks that started them have gone
			if options == "--grace 0" {
				p.Signal(syscall.SIGTERM)
			} else {
				m.Write("over", "")
			}
			p.Wait().Omits("leftover").Says("memory freed")
			equal(t, "they live, unsignalled", alive(shared[0]) && alive(shared[1]) && m.Read("hit") == "", true)
		})
	}
}
