package ledger

import (
	"encoding/binary"
	"os"

	"golang.org/x/sys/unix"
)

// A Message wakes a launcher. It is four bytes on its FIFO, and only a hint.
type Message uint32

// Beat is the one message that has a meaning here.
const Beat Message = 0

const messageSize = 4

// Wake sends each a message. It never blocks, so one to a full FIFO is lost.
func (l *Ledger) Wake(m Message, entries ...Entry) {
	if len(entries) == 0 {
		return
	}
	_ = l.in(func(d dir) error {
		for _, e := range entries {
			if f, err := d.open(wakePrefix+e.key, unix.O_WRONLY, unix.S_IFIFO); err == nil {
				_, _ = unix.Write(f.fd, binary.LittleEndian.AppendUint32(nil, uint32(m)))
				f.close()
			}
		}
		return nil
	})
}

// makeFIFO returns nil if it fails.
func makeFIFO(d dir, key string) *os.File {
	if err := unix.Mkfifoat(d.fd, wakePrefix+key, 0o600); err != nil {
		return nil
	}
	// It is open for writing too, so that it never reads as closed.
	f, err := d.open(wakePrefix+key, unix.O_RDWR, unix.S_IFIFO)
	if err != nil {
		d.remove(wakePrefix + key)
		return nil
	}
	_ = unix.Fchmod(f.fd, 0o622)
	return os.NewFile(uintptr(f.fd), wakePrefix+key)
}

// receive passes on the messages of a FIFO until that is closed.
func receive(fifo *os.File, deliver func(Message)) {
	var buf [64 * messageSize]byte
	for {
		n, err := fifo.Read(buf[:])
		if err != nil {
			return
		}
		for at := 0; at+messageSize <= n; at += messageSize {
			deliver(Message(binary.LittleEndian.Uint32(buf[at:])))
		}
	}
}
