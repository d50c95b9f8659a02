package driver

import (
	"runtime/debug"
	"sync"
	"time"

	"github.com/gpurun/gpurun/internal/sys/spawn"
	"github.com/gpurun/gpurun/internal/sys/wire"
)

// RunProbe does the probe's work if this process was started as one, and then
// reports true: main must return.
func RunProbe() bool {
	socket, ok := spawn.Probe.Socket()
	if !ok {
		return false
	}
	spawn.Probe.Assume(socket)
	// The heap would otherwise grow to 4 MiB between collections.
	debug.SetGCPercent(25)
	serve(socket)
	return true
}

// serve answers requests until the socket closes. It makes no driver call itself,
// so that the probe ends with its parent even when the driver hangs.
func serve(socket int) {
	openOnce := sync.OnceValues(open)
	go openOnce() //nolint:errcheck // each reply has the result

	conn := wire.Conn[reply, request]{FD: socket}
	var sending sync.Mutex
	for {
		req, err := conn.Receive(time.Time{})
		if err != nil {
			return
		}
		deadline := time.Now().Add(req.Timeout)
		go func() {
			lib, failure := openOnce()
			answer := reply{Serial: req.Serial, Error: failure}
			if failure == nil {
				answer.Reading = lib.read(req.Query, deadline)
			}
			sending.Lock()
			defer sending.Unlock()
			_ = conn.Send(answer) // if the parent has gone, Receive will tell
		}()
	}
}
