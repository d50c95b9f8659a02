// Package users names users without hanging on a slow directory service. The C
// library is asked, so LDAP and SSSD users have names too.
package users

import (
	"cmp"
	"fmt"
	"os/user"
	"slices"
	"strconv"
)

var (
	accounts     = newMemory[user.User](&system)
	unknownUsers = newMemory[[]string](&system)
)

// Name returns the name of a user, or else the number.
func Name(uid int) string {
	name, _ := LookUp(uid)
	return name
}

// LookUp is Name, with an error if the service failed to say.
func LookUp(uid int) (string, error) {
	u, err := account(uid)
	return cmp.Or(u.Username, strconv.Itoa(uid)), err
}

func account(uid int) (user.User, error) {
	key := strconv.Itoa(uid)
	// A name is kept for good, since an SSSD that has lost its server says "not found".
	if known, _ := accounts.recall(key); known.value.Username != "" {
		return known.value, nil
	}
	return accounts.ask(key, func() (user.User, error) { return findUser("", uid) })
}

// Unknown returns the names of which the system says that they are no user's.
func Unknown(names []string) []string {
	return unknown(unknownUsers, names, func(name string) bool {
		u, err := findUser(name, -1)
		return err == nil && u.Username == ""
	})
}

// unknown asks about all the names as one question, so that the wait is bounded.
func unknown(m memory[[]string], names []string, isUnknown func(string) bool) []string {
	if len(names) == 0 {
		return nil
	}
	found, _ := m.ask(fmt.Sprintf("%q", names), func() ([]string, error) {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return isNumber(name) || !isUnknown(name) }), nil
	})
	return found
}

func isNumber(name string) bool {
	_, err := strconv.ParseUint(name, 10, 32)
	return err == nil
}
