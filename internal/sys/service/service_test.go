package service

import (
	"strings"
	"testing"
)

func TestKinds(t *testing.T) {
	id := strings.Repeat("1f", 32)
	for _, c := range []struct {
		name, line string
		want       Kind
	}{
		{"podman pause", "podman", Shared},
		{"aardvark-dns", "/usr/lib/podman/aardvark-dns --config /run/user/7/containers/networks/aardvark-dns run", Shared},
		{"slirp4netns", "slirp4netns -c -r 3 --netns-type=path /run/user/7/netns/rootless-netns-ab12 tap0", Shared},
		{"pasta.avx2", "pasta --netns /run/user/7/containers/networks/rootless-netns/rootless-netns", Shared},
		{"conmon", "conmon -c " + id + " -n 0a1b2c3d4e5f-infra", Shared},
		{"slirp4netns", "slirp4netns -c -e 3 -r 4 --netns-type=path /run/user/7/netns/netns-ab12 tap0", Attendant},
		{"conmon", "conmon -c " + id + " -n train --exit-command-arg container --exit-command-arg cleanup", Monitor},
		{"conmon", "conmon -c " + id + " -n lab-infra", Monitor},
		{"podman", "/usr/bin/podman --root /s container cleanup --rm 1f", Cleanup},
		{"exe", "podman container run image", Attendant},
		{"exe", "/proc/self/exe container cleanup", None},
		{"conmon", "/bin/sh ./conmon -c run.yaml -n lab-infra", None},
		{"aardvark-dns", "./aardvark-dns", None},
		{"podman", "", None},
		{"podman-init", "/run/podman-init -- sh", Init},
	} {
		if got := classify(c.name, strings.Fields(c.line)); got != c.want {
			t.Errorf("%s (%s): got %d, want %d", c.name, c.line, got, c.want)
		}
	}
}
