package supervisor

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// An ExecError says that a program cannot be run. It matches fs.ErrNotExist
// where a shell would give status 127, and not where it would give 126.
type ExecError struct {
	Name string
	Err  error
}

func (e *ExecError) Error() string {
	if errors.Is(e.Err, fs.ErrNotExist) {
		return e.Name + ": command not found"
	}
	return e.Name + ": " + e.Err.Error()
}

func (e *ExecError) Unwrap() error { return e.Err }

// LookPath finds a program as a shell does. Unlike exec.LookPath it accepts
// relative entries of PATH, and notices a #! line that cannot work.
func LookPath(name string) (string, error) {
	var problem error = unix.ENOENT
	for _, path := range candidates(name) {
		err := runnable(path)
		switch {
		case err == nil:
			if err := checkInterpreter(path); err != nil {
				return "", &ExecError{name, err}
			}
			return path, nil
		case path == name:
			problem = err
		case errors.Is(err, errNotExecutable):
			problem = fmt.Errorf("%s is %w", path, err)
		}
	}
	return "", &ExecError{name, problem}
}

var errNotExecutable = errors.New("not executable")

func candidates(name string) []string {
	if name == "" || strings.Contains(name, "/") {
		return []string{name}
	}
	search, set := os.LookupEnv("PATH")
	if !set {
		search = "/usr/local/bin:/usr/bin:/bin"
	}
	paths := strings.Split(search, ":")
	for i, dir := range paths {
		if dir == "" {
			dir = "."
		}
		paths[i] = dir + "/" + name
	}
	return paths
}

func runnable(path string) error {
	var st unix.Stat_t
	if err := unix.Stat(path, &st); err != nil {
		return err
	}
	if st.Mode&unix.S_IFMT == unix.S_IFDIR {
		return unix.EISDIR
	}
	if st.Mode&unix.S_IFMT != unix.S_IFREG || unix.Access(path, unix.X_OK) != nil {
		return errNotExecutable
	}
	return nil
}

func checkInterpreter(path string) error {
	var head [256]byte
	n := 0
	if fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
		n, _ = unix.Read(fd, head[:])
		_ = unix.Close(fd)
	}
	line, script := bytes.CutPrefix(head[:max(0, n)], []byte("#!"))
	line = bytes.TrimLeft(line, " \t")
	end := bytes.IndexAny(line, " \t\n")
	if !script || end <= 0 {
		return nil
	}
	interpreter := string(line[:end])
	switch {
	case runnable(interpreter) == nil:
		return nil
	case strings.HasSuffix(interpreter, "\r"):
		return errors.New("it has Windows line endings, which spoil its #! line")
	}
	return fmt.Errorf("its interpreter %s cannot be run", interpreter)
}
