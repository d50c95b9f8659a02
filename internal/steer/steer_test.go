package steer

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

// listenAsStranger has another user take a job's socket, and agree to every change.
func listenAsStranger(t *testing.T, id string) {
	const stranger, unchanged = 1_000_000_000, ^uintptr(0)
	sockets := make(chan net.Listener)
	go func() {
		defer close(sockets)
		runtime.LockOSThread() // the thread ends with this goroutine
		if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, unchanged, stranger, unchanged); errno != 0 {
			return
		}
		socket, err := net.ListenUnix("unix", address(id))
		if err != nil {
			t.Error(err)
			return
		}
		sockets <- socket
	}()
	socket, listens := <-sockets
	if !listens {
		t.Skip("it takes root to become another user")
	}
	t.Cleanup(func() { _ = socket.Close() })
	go func() {
		if conn, err := socket.Accept(); err == nil {
			_, _ = receive[Call](conn.(*net.UnixConn))
			_ = json.NewEncoder(conn).Encode(Answer{})
			_ = conn.Close()
		}
	}()
}

func TestAnotherUsersSocketStopsNoJobAndIsNotBelieved(t *testing.T) {
	id := fmt.Sprint("test", os.Getpid())
	listenAsStranger(t, id)
	Listen(id).Close()
	if _, err := Send(id, Call{}); !errors.Is(err, ErrNobody) {
		t.Errorf("got %v", err)
	}
}
