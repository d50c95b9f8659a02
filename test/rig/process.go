package rig

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gpurun/gpurun/internal/sys/proc"
)

// A Process is a command that a test started, in a session of its own.
type Process struct {
	m        *Machine
	Line     string
	PID      int
	ID       proc.ID
	out, err string
	cmd      *exec.Cmd
	done     chan struct{}
	ended    time.Time
}

// A Result is how a command ended.
type Result struct {
	m              *Machine
	line           string
	Code           int            // as a shell shows it
	Signal         syscall.Signal // if one killed it
	Stdout, Stderr string
	Ended          time.Time
}

var serial atomic.Int64

// Command prepares a shell command line. The shell executes it in its own place,
// so the PID is the first word's.
func (m *Machine) Command(line string) *exec.Cmd {
	script := "exec " + line
	attributes := &syscall.SysProcAttr{Setsid: true}
	if m.UID != 0 {
		script = "umask 077; " + script
		attributes.Credential = &syscall.Credential{Uid: uint32(m.UID), Gid: uint32(m.UID)}
	}
	cmd := exec.Command("/bin/sh", "-c", script)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = m.Dir, m.Env, attributes
	return cmd
}

// Start starts a command line. Its output goes to files, so that nothing waits
// for a leftover to close a pipe.
func (m *Machine) Start(line string) *Process {
	m.T.Helper()
	n := serial.Add(1)
	p := &Process{m: m, Line: line, out: fmt.Sprintf("%d.out", n), err: fmt.Sprintf("%d.err", n), cmd: m.Command(line)}
	stdout, err := os.Create(m.Path(p.out))
	Must(m.T, err)
	defer stdout.Close()
	stderr, err := os.Create(m.Path(p.err))
	Must(m.T, err)
	defer stderr.Close()
	p.cmd.Stdout, p.cmd.Stderr = stdout, stderr
	Must(m.T, p.cmd.Start())
	p.watch()
	return p
}

func (p *Process) watch() {
	p.PID, p.done = p.cmd.Process.Pid, make(chan struct{})
	p.ID = Identify(p.PID)
	go func() {
		_ = p.cmd.Wait()
		p.ended = time.Now()
		close(p.done)
	}()
	p.m.T.Cleanup(func() {
		_ = p.cmd.Process.Kill()
		<-p.done
	})
}

// Identify returns the identity of a live process, for signalling it later.
func Identify(pid int) proc.ID {
	s, _ := proc.ReadStat(pid)
	return s.ID
}

// Parent returns the PID of a process's parent.
func Parent(pid int) int {
	s, _ := proc.ReadStat(pid)
	return s.Parent
}

// Run runs a command line to its end.
func (m *Machine) Run(line string) Result {
	m.T.Helper()
	return m.Start(line).Wait()
}

// Shell runs a bash script.
func (m *Machine) Shell(script string) Result {
	m.T.Helper()
	return m.StartShell(script).Wait()
}

// StartShell starts a bash script.
func (m *Machine) StartShell(script string) *Process {
	m.T.Helper()
	name := fmt.Sprintf("%d.bash", serial.Add(1))
	m.Write(name, script)
	return m.Start("bash " + name)
}

// Running reports whether the process has not yet ended.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Signal signals the process, if it has not ended.
func (p *Process) Signal(s syscall.Signal) { _ = p.cmd.Process.Signal(s) }

// Stdout returns the output so far.
func (p *Process) Stdout() string { return p.m.Read(p.out) }

// Stderr returns the messages so far.
func (p *Process) Stderr() string { return p.m.Read(p.err) }

// Says waits for a pattern on stderr.
func (p *Process) Says(pattern string) *Process {
	p.m.T.Helper()
	re := regexp.MustCompile(pattern)
	Eventually(Patience, func() bool { return !p.Running() || re.MatchString(p.Stderr()) })
	if !re.MatchString(p.Stderr()) {
		p.m.T.Fatalf("%s\nnever said %q:\n%s", p.Line, pattern, p.Stderr())
	}
	return p
}

// Child waits for a child of that name.
func (p *Process) Child(name string) (id proc.ID) {
	p.m.T.Helper()
	p.m.Await("a child named "+name, func() bool {
		var ok bool
		id, ok = p.FindChild(name)
		return ok
	})
	return id
}

// FindChild returns the child of that name, if there is one.
func (p *Process) FindChild(name string) (proc.ID, bool) {
	return p.find(name, func(s proc.Stat) bool { return s.Parent != p.PID })
}

// Descendant waits for a process of that name, at any depth.
func (p *Process) Descendant(name string) (id proc.ID) {
	p.m.T.Helper()
	p.m.Await("a descendant named "+name, func() (ok bool) {
		id, ok = p.find(name, nil)
		return ok
	})
	return id
}

func (p *Process) find(name string, prune func(proc.Stat) bool) (proc.ID, bool) {
	for _, child := range proc.Descendants(proc.Living([]proc.ID{p.ID}), prune) {
		if child.Name == name {
			return child.ID, true
		}
	}
	return proc.ID{}, false
}

// Ends reports whether the process ends in time.
func (p *Process) Ends(patience time.Duration) bool {
	select {
	case <-p.done:
		return true
	case <-time.After(patience):
		return false
	}
}

// Wait waits for the end. A Go stack trace on stderr fails the test.
func (p *Process) Wait() Result {
	p.m.T.Helper()
	if !p.Ends(Patience) {
		p.m.T.Fatalf("%s\ndoes not end:\n%s", p.Line, p.Stderr())
	}
	r := p.Result()
	if strings.Contains(r.Stderr, "goroutine ") {
		p.m.T.Errorf("%s\ncrashed:\n%s", p.Line, r.Stderr)
	}
	return r
}

// Result returns the result of a process that has ended.
func (p *Process) Result() Result {
	r := Result{m: p.m, line: p.Line, Code: p.cmd.ProcessState.ExitCode(), Stdout: p.Stdout(), Stderr: p.Stderr(), Ended: p.ended}
	if status, ok := p.cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		r.Signal, r.Code = status.Signal(), 128+int(status.Signal())
	}
	return r
}

func (r Result) check(ok bool, want string) Result {
	r.m.T.Helper()
	if !ok {
		r.m.T.Fatalf("%s\nwant %s; got status %d\n--- stdout\n%s--- stderr\n%s", r.line, want, r.Code, r.Stdout, r.Stderr)
	}
	return r
}

// Exits demands an exit code, and no death by a signal.
func (r Result) Exits(code int) Result {
	r.m.T.Helper()
	return r.check(r.Code == code && r.Signal == 0, fmt.Sprintf("exit %d", code))
}

// DiesOf demands death by a signal.
func (r Result) DiesOf(s syscall.Signal) Result {
	r.m.T.Helper()
	return r.check(r.Signal == s, "death by "+s.String())
}

// Says demands a pattern on stderr.
func (r Result) Says(pattern string) Result {
	r.m.T.Helper()
	return r.check(regexp.MustCompile("(?m)"+pattern).MatchString(r.Stderr), fmt.Sprintf("%q on stderr", pattern))
}

// Omits demands that a pattern is in neither output.
func (r Result) Omits(pattern string) Result {
	r.m.T.Helper()
	return r.check(!regexp.MustCompile("(?m)"+pattern).MatchString(r.Stdout+r.Stderr), fmt.Sprintf("no %q", pattern))
}

// Prints demands a pattern on stdout.
func (r Result) Prints(pattern string) Result {
	r.m.T.Helper()
	return r.check(regexp.MustCompile("(?m)"+pattern).MatchString(r.Stdout), fmt.Sprintf("%q on stdout", pattern))
}

// KillGroup kills the process's group, unless the process has ended: its number
// may then be another's.
func (p *Process) KillGroup() {
	if p.ID.Alive() {
		_ = syscall.Kill(-p.PID, syscall.SIGKILL)
	}
}
