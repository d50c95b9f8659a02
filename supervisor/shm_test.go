package supervisor

import (
	"os"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
)

func TestASharedFileIsFoundByItsMappingAlone(t *testing.T) {
	file, err := os.CreateTemp(sharedMemory, "gpurun is mapped ")
	if err != nil {
		t.Skip(err)
	}
	defer os.Remove(file.Name())
	defer file.Close()
	mapping, err := unix.Mmap(int(file.Fd()), 0, 1, unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Munmap(mapping) }()

	shared := newSharedFiles()
	shared.spent = -time.Hour // so that no load uses up its patience
	shared.note(proc.Stat{ID: proc.ID{PID: os.Getpid()}}, nil)
	if got := shared.remaining(); !slices.Equal(got, []SharedFile{{Path: file.Name()}}) {
		t.Errorf("got %v", got)
	}
}
