package e2e

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

// sshHosts are the users of the test's sshd. Each has a home, and so stands for a host.
var sshHosts = []string{"lab1", "lab2", "noisy", "bare", "broken", "flood", "garbled"}

const sshSetup = `set -e
for host in $HOSTS; do
	mkdir -p $host/.local/bin
	ln -s $(command -v gpurun) $host/.local/bin
	echo "$host:x:$(id -u):$(id -g)::$PWD/$host:/bin/bash" >>passwd
done
echo "lab:x:$(id -g):" >group
./as-lab ssh-keygen -q -t ed25519 -N '' -f host-key
./as-lab ssh-keygen -q -t ed25519 -N '' -f key
echo "server $(cat host-key.pub)" >known-hosts

echo 'printf "Welcome\n{ load: high\n{\"schema\":1,\"gpus\":[]}\nno newline"; echo motd >&2' >noisy/.bashrc
rm bare/.local/bin/gpurun
echo 'unset LD_LIBRARY_PATH' >broken/.bashrc
echo 'exec head -c 50000000 /dev/zero' >flood/.bashrc
echo 'printf "\033]0;title\a\033[2Jgone\n" >&2; exit 3' >garbled/.bashrc
`

const sshdConfig = `HostKey %[1]s/host-key
AuthorizedKeysFile %[1]s/key.pub
StrictModes no
PasswordAuthentication yes
SetEnv PATH=/usr/bin:/bin GPUSIM=%[1]s LD_LIBRARY_PATH=%[1]s GPURUN_STATE_DIR=%[1]s/state GPURUN_POLICY=/dev/null GORACE=atexit_sleep_ms=0
`

// Every name leads to loopback. The settings for noisy suit a login, and not a command.
const sshConfig = `Host down
	Port %[3]d
Host hung*
	Port %[4]d
Host password
	User lab1
	PubkeyAuthentication no
Host stranger
	User lab1
	HostKeyAlias stranger
Host behind
	User lab1
	ProxyJump password
Host noisy
	RequestTTY force
	RemoteCommand tmux attach
%[5]s
Host *
	HostName 127.0.0.1
	Port %[2]d
	HostKeyAlias server
	KexAlgorithms curve25519-sha256
	IdentityFile %[1]s/key
	IdentitiesOnly yes
	IdentityAgent none
	UserKnownHostsFile %[1]s/known-hosts
	GlobalKnownHostsFile none
`

// A lab is an sshd in front of a machine, and a desk with no driver from which to ask.
type lab struct {
	server, desk *rig.Machine
	// hanging counts the open connections to hosts that never answer.
	hanging atomic.Int32
}

func newLab(t *testing.T) *lab {
	sshd, err := exec.LookPath("sshd")
	if err != nil && os.Getenv("CI") == "" {
		t.Skip("sshd is not on PATH; .ci/run unpacks one")
	}
	m := machine(t, `gpu "NVIDIA H100 80GB HBM3" total=80G count=8`)
	if os.Geteuid() == 0 {
		m = m.AsNewUser()
	}
	m.Need("ssh", "ssh-keygen")
	// nss_wrapper gives ssh and sshd users of their own.
	m.Write("as-lab", fmt.Sprintf("#!/bin/sh\nLD_PRELOAD=libnss_wrapper.so NSS_WRAPPER_PASSWD=%[1]s/passwd NSS_WRAPPER_GROUP=%[1]s/group exec \"$@\"\n", m.Dir))
	if r := m.Run("./as-lab env true"); r.Stderr != "" && os.Getenv("CI") == "" {
		t.Skip("libnss-wrapper is not installed")
	}
	m.With("HOSTS=" + strings.Join(sshHosts, " ")).Shell(sshSetup).Exits(0)

	l := &lab{server: m, desk: m.With("LD_LIBRARY_PATH=", "PATH="+m.Dir+":"+rig.Bin+":/usr/bin:/bin")}
	m.Write("sshd-config", fmt.Sprintf(sshdConfig, m.Dir))
	up := listen(t, func(connection *net.TCPConn) {
		socket, _ := connection.File()
		defer socket.Close()
		cmd := m.Command("./as-lab " + sshd + " -i -E sshd-log -f " + m.Path("sshd-config"))
		cmd.Stdin, cmd.Stdout = socket, socket
		_ = cmd.Run()
	})
	hung := listen(t, func(connection *net.TCPConn) {
		l.hanging.Add(1)
		defer l.hanging.Add(-1)
		_, _ = io.Copy(io.Discard, connection)
	})
	var users strings.Builder
	for _, host := range sshHosts {
		fmt.Fprintf(&users, "Host %s\n\tUser %[1]s\n", host)
	}
	m.Write("ssh-config", fmt.Sprintf(sshConfig, m.Dir, up, closedPort(t), hung, &users))
	m.Shell("umask 077; cp ssh-config config; chmod 600 config").Exits(0)
	ssh := strings.TrimSpace(m.Shell("command -v ssh").Stdout)
	m.Write("ssh", fmt.Sprintf("#!/bin/sh\nexec %[1]s/as-lab %[2]s -F %[1]s/config \"$@\"\n", m.Dir, ssh))
	return l
}

// listen serves connections on loopback until the test ends, and returns the port.
func listen(t *testing.T, serve func(*net.TCPConn)) int {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	rig.Must(t, err)
	var servers sync.WaitGroup
	servers.Go(func() {
		for {
			connection, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			servers.Go(func() {
				serve(connection)
				_ = connection.Close()
			})
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		servers.Wait()
	})
	return listener.Addr().(*net.TCPAddr).Port
}

// closedPort is bound, so that nobody else can listen on it.
func closedPort(t *testing.T) int {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	rig.Must(t, err)
	t.Cleanup(func() { _ = syscall.Close(fd) })
	rig.Must(t, syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	address, err := syscall.Getsockname(fd)
	rig.Must(t, err)
	return address.(*syscall.SockaddrInet4).Port
}

type hostsDocument struct {
	Schema int
	Hosts  []struct {
		Host   string
		Status *rig.Status
		Error  *string
	}
}

const askHosts = "gpurun status --host-timeout 60 --hosts "

func TestHostsAreShownTogether(t *testing.T) {
	l := newLab(t)
	l.server.Start("gpurun -d 3 -x simjob alloc 12G ready top hold")
	l.server.PID("top")
	l.server.Start("gpurun -d 3 -w true").Says("in line")

	r := l.desk.With("GPURUN_HOSTS=lab1, lab2@lab1 noisy").Run(askHosts + "all,lab2,lab1").Exits(0)
	r.Prints(`^lab2@lab1: 1 job running, 1 queued`).Prints(`^noisy: 1 job`).Prints(`^  3 +H100.* 12.0/80.0 GiB +exclusive .*\(12G\)$`)
	if lines, cards := strings.Count(r.Stdout, "\n"), strings.Count(r.Stdout, "H100"); lines > 50 || cards != 32 {
		t.Errorf("%d cards in %d lines", cards, lines)
	}

	got := rig.Decode[hostsDocument](t, l.desk.Run(askHosts+"down,noisy --json --mine").Exits(0).Stdout)
	down, noisy := got.Hosts[0], got.Hosts[1]
	if got.Schema != 1 || down.Host != "down" || down.Status != nil || down.Error == nil || noisy.Error != nil || len(noisy.Status.Jobs) != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestMineOnAHostIsTheUserThere(t *testing.T) {
	l := newLab(t)
	l.server.AsNewUser().Start("gpurun simjob alloc 12G ready top hold")
	l.server.Await("the other user's job", func() bool { return len(l.server.Status().Jobs) == 1 })
	l.desk.Run(askHosts + "lab1 --mine").Exits(0).Prints("^lab1: 0 jobs running")
}

func TestEachFailedHostHasItsCause(t *testing.T) {
	l := newLab(t)
	// A terminal is where ssh would prompt.
	term := l.desk.Terminal("sh -c '" + askHosts + "down,password,stranger,behind,bare,broken,flood,garbled; echo status $?'")
	term.Expect("status 125")
	shown := term.Output()
	for _, cause := range []string{
		"down: Connection refused", "password: Permission denied; lab1@127.0.0.1 needs a key", "stranger: Host key verification failed",
		"behind: Permission denied", "bare: gpurun not found", "broken: gpurun: ", "flood: its answer is over 8 MiB",
		`garbled: \x1b]0;title\a\x1b[2Jgone`, "no host answered",
	} {
		if !strings.Contains(shown, cause) {
			t.Errorf("%q is missing from\n%s", cause, shown)
		}
	}

	l.desk.Run("gpurun status --hosts hung --host-timeout 0.3").Exits(125).Prints("^hung: timed out")
	l.desk.Run("gpurun status --hosts=-oProxyCommand=true").Exits(125).Says("is not a host")
	l.desk.Run("gpurun status --hosts all").Exits(125).Says("GPURUN_HOSTS")
}

func TestHungHostsHoldUpNoOther(t *testing.T) {
	l := newLab(t)
	const hung = "hung1,hung2,hung3,hung4,hung5,hung6,hung7,hung8,hung9,"
	watch := l.desk.Start(askHosts + hung + "lab1 --watch")
	shows := func(line string) {
		l.desk.Await(line, func() bool { return strings.Contains(watch.Stdout(), line) })
	}
	shows("hung9: no answer yet\n")
	shows("lab1: 0 jobs running")
	l.server.Start("gpurun simjob hold")
	shows("lab1: 1 job running")

	watch.Signal(syscall.SIGTERM)
	watch.Wait().DiesOf(syscall.SIGTERM)
	l.desk.Await("each ssh to be gone", func() bool { return l.hanging.Load() == 0 })
}
