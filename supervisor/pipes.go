package supervisor

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
)

// pipes says who in a job reads whose output. A writer dies of SIGPIPE if its
// reader is ended first.
//
// A pipe counts only if it is a standard stream at one end at least. The others
// are a program's own queues, and often run in circles.
type pipes struct {
	writers  map[string][]*member // by any descriptor
	printers map[string][]*member // by stdout or stderr
}

func findPipes(s snapshot) pipes {
	p := pipes{writers: map[string][]*member{}, printers: map[string][]*member{}}
	for _, m := range s.members {
		for _, file := range m.files {
			if !file.Output || !mayBePipe(file) {
				continue
			}
			p.writers[file.Target] = append(p.writers[file.Target], m)
			if file.Number <= unix.Stderr {
				p.printers[file.Target] = append(p.printers[file.Target], m)
			}
		}
	}
	return p
}

// mayBePipe takes any file on a standard stream for a named pipe. Asking its file
// system could hang.
func mayBePipe(file proc.Descriptor) bool {
	if file.IsPipe() {
		return true
	}
	isFile := strings.HasPrefix(file.Target, "/") && !strings.HasPrefix(file.Target, "/dev/")
	return isFile && file.Number <= unix.Stderr
}

func readsPipe(m *member) bool {
	return slices.ContainsFunc(m.files, func(file proc.Descriptor) bool { return file.IsPipe() && !file.Output })
}

// readsFrom reports whether reader has a writer that wanted accepts.
func (p pipes) readsFrom(reader *member, wanted func(writer *member) bool) bool {
	for _, file := range reader.files {
		var writers []*member
		if file.Number == unix.Stdin {
			writers = p.writers[file.Target]
		} else if file.IsPipe() && !file.Output {
			writers = p.printers[file.Target]
		}
		if slices.ContainsFunc(writers, wanted) {
			return true
		}
	}
	return false
}

// waitsForWriter reports whether reader is to be left until a writer has gone.
// Not for its own descendants, which hear of the end only through it, nor for a
// writer that would wait for it in turn.
func (p pipes) waitsForWriter(reader *member) bool {
	isReader := func(m *member) bool { return m == reader }
	return p.readsFrom(reader, func(writer *member) bool {
		if writer.within(reader) {
			return false
		}
		return reader.within(writer) || !p.readsFrom(writer, isReader)
	})
}

// readsFromBelow reports whether reader collects a descendant's output.
func (p pipes) readsFromBelow(reader *member) bool {
	return p.readsFrom(reader, func(writer *member) bool { return writer != reader && writer.within(reader) })
}
