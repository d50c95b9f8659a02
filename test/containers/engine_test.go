//go:build containers

// Package containers tests gpurun with a real rootless podman, and with Docker's client
// against podman's service. It needs root, for its users and its mounts, and runs no
// engine as root. There is no registry and no network.
package containers

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.MainContained(m)) }

const (
	cards = "gpu Card total=24G uuid=GPU-aaaa\ngpu Card total=24G uuid=GPU-bbbb\ngpu Card total=24G uuid=GPU-cccc"

	// The tests have a mount namespace of their own. There the unpacked packages in $1
	// lie over /usr, and $2/etc over /etc. Of CDI's devices, the third card is missing.
	install = `set -e
		[ -n "$RIG_CONTAINED" ]
		mkdir -p "$2"/etc/{cdi,containers} "$2"/image/{bin,tmp,etc}
		cd "$2"
		cp /etc/passwd "$1/etc/containers/policy.json" .
		mv policy.json etc/containers
		touch subuid etc/subuid etc/subgid
		cat >etc/containers/containers.conf <<-END
			[containers]
			netns = "none"
			log_driver = "k8s-file"
			[engine]
			runtime = "runc"
			cgroup_manager = "cgroupfs"
			events_logger = "file"
			pull_policy = "never"
		END
		printf 'cdiVersion: 0.5.0\nkind: nvidia.com/gpu\ndevices:\n' >etc/cdi/nvidia.yaml
		for name in GPU-aaaa GPU-bbbb all; do
			echo "- {name: $name, containerEdits: {env: [GIVEN_${name#GPU-}=1]}}" >>etc/cdi/nvidia.yaml
		done
		cp "$1/bin/busybox" "$3/simjob" image/bin
		for name in $(image/bin/busybox --list); do [ -e "image/bin/$name" ] || ln -s busybox "image/bin/$name"; done
		cp --parents $(ldd "$3/simjob" | grep -o '/[^ ]*') image
		tar -C image -cf image.tar .
		chmod -R a+rX .
		mount -t overlay -o "lowerdir=$1/usr:/usr" none /usr
		mount -t overlay -o "lowerdir=$2/etc:/etc" none /etc
		mount --bind passwd /etc/passwd
		mount --bind subuid /etc/subuid
		mount --bind subuid /etc/subgid`
)

func system(name string) string { return rig.Bin + "/system/" + name }

var installed = sync.OnceValue(func() error {
	out, err := exec.Command("bash", "-c", install, "-", os.Getenv("GPURUN_TEST_ENGINES"), system(""), rig.Bin).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
})

// A host is a machine as the user of one engine sees it.
type host struct {
	*rig.Machine
	// owner runs podman.
	owner *rig.Machine
	// engine is the client's name. run is its command up to the options, with what
	// simjob needs inside.
	engine, run string
}

// withPodman makes a user, who has the image.
func withPodman(t testing.TB) host {
	if os.Getenv("GPURUN_TEST_ENGINES") == "" {
		if os.Getenv("CI") != "" {
			t.Fatal("CI must run these tests: they need GPURUN_TEST_ENGINES")
		}
		t.Skip("set GPURUN_TEST_ENGINES to where .ci/run unpacks the engines")
	}
	rig.Must(t, installed())
	m := addUser(rig.New(t, cards))
	t.Cleanup(func() {
		m.Run("podman rm --all --force --time 0")
		_ = rig.Identify(pausePID(m)).Signal(syscall.SIGKILL)
	})
	m.Run("podman import --quiet " + system("image.tar") + " localhost/image").Exits(0)
	return newHost(m, m, "podman")
}

// withDocker starts podman's service, for a client of another user's. As under Docker's
// daemon, that user can neither signal the container's processes nor see their files.
func withDocker(t testing.TB) host {
	owner := withPodman(t).owner
	owner.Start("podman system service --time 0 unix://" + owner.Path("engine.sock"))
	owner.Await("the service", func() bool { return os.Chmod(owner.Path("engine.sock"), 0o666) == nil })
	client := addUser(owner)
	owner.Await("its answer", func() bool { return client.Run("docker version").Code == 0 })
	return newHost(client, owner, "docker")
}

func newHost(m, owner *rig.Machine, engine string) host {
	run := fmt.Sprintf("%s run --network none -v %s:%[2]s -w %[2]s -e GPUSIM -v /proc:/host/proc ", engine, m.Dir)
	return host{m, owner, engine, run}
}

var users struct {
	sync.Mutex
	count int
}

func addUser(m *rig.Machine) *rig.Machine {
	m = m.AsNewUser()
	home, run := m.Path(fmt.Sprint("home", m.UID)), m.Path(fmt.Sprint("r", m.UID%1000))
	m = m.With("XDG_RUNTIME_DIR="+run, "STORAGE_DRIVER=vfs", "DOCKER_HOST=unix://"+m.Path("engine.sock"), "PATH="+rig.Bin+":/usr/bin:/usr/sbin")
	m.Run("mkdir " + home + " " + run).Exits(0)

	users.Lock()
	defer users.Unlock()
	users.count++
	appendLine(m.T, system("passwd"), fmt.Sprintf("u%d:x:%[1]d:%[1]d::%s:/bin/sh", m.UID, home))
	appendLine(m.T, system("subuid"), fmt.Sprintf("u%d:%d:65536", m.UID, 900_000_000+users.count*65536))
	return m
}

func appendLine(t testing.TB, path, line string) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	rig.Must(t, err)
	defer f.Close()
	_, err = fmt.Fprintln(f, line)
	rig.Must(t, err)
}

func pausePID(m *rig.Machine) int {
	pid, _ := strconv.Atoi(strings.TrimSpace(m.Read(fmt.Sprint("r", m.UID%1000, "/libpod/tmp/pause.pid"))))
	return pid
}

// withEach runs a test with either engine.
func withEach(t *testing.T, test func(*testing.T, host)) {
	t.Parallel()
	for name, with := range map[string]func(testing.TB) host{"podman": withPodman, "docker": withDocker} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, with(t))
		})
	}
}

// containers lists them all, as "NAME running" or "NAME exited".
func (h host) containers() string {
	h.T.Helper()
	const list = `for id in $(podman ps -aq); do podman inspect -f '{{.Name}} {{.State.Status}}' $id; done | sort`
	listed := strings.TrimSpace(h.owner.Shell(list).Stdout)
	// One that has exited is "stopped" until podman has tidied up after it.
	return strings.NewReplacer(" stopped", " exited", "\n", ", ").Replace(listed)
}

// holder waits until status shows a process on a GPU, in that state and with a job's name.
func (h host) holder(state string) (pid int) {
	h.T.Helper()
	type status struct {
		GPUs []struct {
			Processes []struct {
				rig.Holder
				JobID *string `json:"job_id"`
			}
		}
	}
	h.Await("a holder that is "+state, func() bool {
		for _, g := range rig.Decode[status](h.T, h.Run("gpurun status --json").Stdout).GPUs {
			for _, p := range g.Processes {
				if p.JobID != nil && p.State == state {
					pid = p.PID
				}
			}
		}
		return pid != 0
	})
	return pid
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
