package relay

// #include "relay.h"
import "C"

import (
	"encoding/binary"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/spawn"
)

const tailSize = C.RELAY_TAIL

// answer is struct relay_answer.
type answer struct {
	Ticket      uint64
	Lost, Cause int64
}

// A process is one that runs relay.c.
type process struct {
	helper *spawn.Helper
	// socket waits in the runtime's poller, which takes no thread.
	socket *os.File
}

func startProcess(pipe int, file, tail *os.File) (process, error) {
	helper, err := spawn.Relay.Start()
	if err != nil {
		return process{}, err
	}
	files := unix.UnixRights(pipe, int(file.Fd()), int(tail.Fd()))
	// If this fails the process exits, and is replaced.
	if unix.Sendmsg(helper.Socket, []byte{0}, files, nil, unix.MSG_NOSIGNAL) != nil {
		_ = unix.Shutdown(helper.Socket, unix.SHUT_RDWR)
	}
	_ = unix.SetNonblock(helper.Socket, true)
	return process{helper, os.NewFile(uintptr(helper.Socket), "socket")}, nil
}

func (p process) ask(ticket uint64) {
	p.helper.Signal(unix.SIGCONT)
	_ = p.socket.SetWriteDeadline(time.Now().Add(syncPatience))
	_ = binary.Write(p.socket, binary.NativeEndian, ticket)
}

func (p process) reap() {
	_ = p.socket.Close()
	p.helper.Wait(time.Second)
}

// next waits for an answer, and reports false once the process has gone.
func (p process) next() (a answer, ok bool) {
	err := binary.Read(p.socket, binary.NativeEndian, &a)
	return a, err == nil
}
