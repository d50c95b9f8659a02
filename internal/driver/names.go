package driver

import "sync"

// A model is a card's PCI IDs, by which the driver looks up its name. Zero is unknown.
type model struct{ device, subsystem uint32 }

// A nameTable saves asking each card of one model for its name.
type nameTable struct {
	mu    sync.Mutex
	names map[model]string
}

func (t *nameTable) lookUp(m model, read func() string) string {
	t.mu.Lock()
	name := t.names[m]
	t.mu.Unlock()
	if name != "" {
		return name
	}
	name = read() // without the lock, since it may hang
	if m != (model{}) {
		t.mu.Lock()
		t.names[m] = name
		t.mu.Unlock()
	}
	return name
}
