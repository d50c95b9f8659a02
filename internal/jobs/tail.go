package jobs

import (
	"bytes"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/gpurun/gpurun/internal/ui/text"
)

// block is how much of a log is read at once, from its end.
const block = 64 << 10

// startOfLast returns where the last lines of a file begin. It reads only those.
func startOfLast(lines int, f io.ReaderAt, size int64) (int64, error) {
	if lines == 0 {
		return size, nil
	}
	buffer := make([]byte, block)
	// A newline at the very end begins no line.
	for end := size - 1; end > 0; end -= block {
		start := max(0, end-block)
		piece := buffer[:end-start]
		if _, err := f.ReadAt(piece, start); err != nil {
			return 0, err
		}
		for at := bytes.LastIndexByte(piece, '\n'); at >= 0; at = bytes.LastIndexByte(piece[:at], '\n') {
			if lines--; lines == 0 {
				return start + int64(at) + 1, nil
			}
		}
	}
	return 0, nil
}

func seekToLast(lines int, log *os.File) error {
	size, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	start, err := startOfLast(lines, log, size)
	if err == nil {
		_, err = log.Seek(start, io.SeekStart)
	}
	return err
}

// lastLineOfLog is for a job that is running or was lost. Any other has it stored.
func lastLineOfLog(path string) string {
	// Its owner may have put a FIFO there since.
	log, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer log.Close()
	if size, err := log.Seek(0, io.SeekEnd); err == nil {
		tail := make([]byte, min(size, block))
		n, _ := log.ReadAt(tail, size-int64(len(tail)))
		return lastOwnLine(string(tail[:n]))
	}
	return ""
}

// ownMessage matches a line of gpurun's, which may follow one that the job has not ended.
var ownMessage = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`gpurun: .*|\{"level":"\w+",("time":"[^"]*",)?"event":".*`)
})

// lastOwnLine stops at the line that starts the job. What is before that is another's.
func lastOwnLine(log string) string {
	for _, line := range slices.Backward(strings.Split(log, "\n")) {
		message := ownMessage().FindString(line)
		if strings.HasPrefix(message, "gpurun: using ") || strings.Contains(message, `"event":"start"`) {
			break
		}
		if own := text.LastLine(strings.TrimSuffix(line, message)); own != "" {
			return own
		}
	}
	return ""
}
