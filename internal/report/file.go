package report

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/slowfs"
)

const (
	// filePatience bounds each wait for the report's file system.
	filePatience = 30 * time.Second
	// streamPatience is for a pipe whose reader has stopped reading.
	streamPatience = 5 * time.Second
	// maxLinks is the kernel's limit for a chain of symbolic links.
	maxLinks = 40
)

// A File is the path that --report names. An empty one does nothing.
type File string

// Prepare finds out, before the job, whether its report could be written. It
// removes an earlier report, which would pass for this run's if gpurun were killed.
func (f File) Prepare(ctx context.Context) error {
	return f.use(ctx,
		func(path string) error { return unix.Access(path, unix.W_OK) },
		func(path, draft string) []slowfs.Step {
			return []slowfs.Step{slowfs.Remove(path), slowfs.Create(draft, []byte("{}\n"), 0o666), slowfs.Tidy(draft)}
		})
}

// Write makes the report appear whole, or leaves none.
func (f File) Write(ctx context.Context, report func() []byte) error {
	if f == "" {
		return nil
	}
	content := report()
	return f.use(ctx,
		func(path string) error { return appendTo(path, content) },
		func(path, draft string) []slowfs.Step {
			return []slowfs.Step{slowfs.Remove(path), slowfs.Create(draft, content, 0o666), slowfs.Rename(draft, path), slowfs.Tidy(draft)}
		})
}

// use acts on a stream, such as /dev/stdout, or else takes steps on a plain file.
func (f File) use(ctx context.Context, onStream func(path string) error, onFile func(path, draft string) []slowfs.Step) error {
	if f == "" {
		return nil
	}
	err := slowfs.Do(ctx, filePatience, func() error {
		stream, err := f.isStream()
		if err != nil {
			return err
		}
		if stream {
			return onStream(string(f))
		}
		path := followLinks(string(f))
		dir, _ := filepath.Split(path)
		return slowfs.Write(onFile(path, dir+".gpurun-"+rand.Text())...)
	})
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	if err != nil {
		return fmt.Errorf("cannot write the report %s: %w", f, err)
	}
	return nil
}

// isStream reports whether the path must be written to, and not replaced.
func (f File) isStream() (bool, error) {
	path := string(f)
	info, err := os.Stat(path)
	switch {
	case strings.HasSuffix(path, "/"):
		return false, syscall.EISDIR
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case err != nil:
		return false, err
	case info.IsDir():
		return false, syscall.EISDIR
	}
	isDescriptor := strings.HasPrefix(path, "/dev/std") || strings.HasPrefix(path, "/dev/fd/") || strings.HasPrefix(path, "/proc/")
	return isDescriptor || !info.Mode().IsRegular(), nil
}

// followLinks is filepath.EvalSymlinks for a link whose target may not exist.
func followLinks(path string) string {
	for range maxLinks {
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		// Join would resolve ".." by the text, and not as the kernel does.
		if dir, _ := filepath.Split(path); !filepath.IsAbs(target) {
			target = dir + target
		}
		path = target
	}
	return path
}

func appendTo(path string, content []byte) error {
	// O_NONBLOCK fails on a FIFO that nobody reads, and does not wait for a reader.
	stream, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return err
	}
	defer stream.Close()
	_ = stream.SetDeadline(time.Now().Add(streamPatience))
	_, err = stream.Write(content)
	return err
}
