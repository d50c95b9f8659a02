// Package users names users without hanging on a slow directory service.
package users

import (
	"os/user"
	"strconv"
	"sync"
	"time"
)

// patience is the wait for one name. After a miss, no other is asked for.
const patience = time.Second

var known struct {
	sync.Mutex
	names map[int]string
	down  bool
}

// Name returns the name of a user, or else the number. The C library is asked,
// so LDAP and SSSD users have names too.
func Name(uid int) string {
	known.Lock()
	defer known.Unlock()
	if name, ok := known.names[uid]; ok {
		return name
	}
	name := strconv.Itoa(uid)
	if !known.down {
		found := make(chan string, 1)
		go func(id string) {
			if u, err := user.LookupId(id); err == nil {
				id = u.Username
			}
			found <- id
		}(name)
		select {
		case name = <-found:
		case <-time.After(patience):
			known.down = true
		}
	}
	if known.names == nil {
		known.names = map[int]string{}
	}
	known.names[uid] = name
	return name
}
