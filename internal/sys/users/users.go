// Package users names users without hanging on a slow directory service.
package users

import (
	"os/user"
	"strconv"
	"sync"
	"time"
)

// lookupTimeout is the wait for one name.
const lookupTimeout = time.Second

// A directory remembers the answers of a directory service.
type directory struct {
	lookup func(uid string) (*user.User, error)

	mu    sync.Mutex
	names map[int]string
	hung  bool // a lookup has timed out, so no other is tried
}

var system = directory{lookup: user.LookupId, names: map[int]string{}}

// Name returns the name of a user, or else the number. The C library is asked,
// so LDAP and SSSD users have names too.
func Name(uid int) string { return system.name(uid) }

func (d *directory) name(uid int) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	name, known := d.names[uid]
	if !known {
		name = d.ask(strconv.Itoa(uid))
		d.names[uid] = name
	}
	return name
}

// ask returns the name for a user's number, or else the number.
func (d *directory) ask(number string) string {
	if d.hung {
		return number
	}
	answer := make(chan string, 1)
	go func() {
		u, err := d.lookup(number)
		if err != nil {
			answer <- number
			return
		}
		answer <- u.Username
	}()
	select {
	case name := <-answer:
		return name
	case <-time.After(lookupTimeout):
		d.hung = true
		return number
	}
}
