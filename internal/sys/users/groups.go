package users

import (
	"errors"
	"os"
	"os/user"
	"slices"
	"strconv"
	"sync/atomic"
	"time"
)

// listHung means that a question about a list of names has timed out, so that no
// other is asked.
var listHung atomic.Bool

// Unknown returns the names of which the system says that they are no user's.
func Unknown(names []string) []string {
	return those(names, func(name string) bool {
		_, err := user.Lookup(name)
		return errors.Is(err, user.UnknownUserError(name)) && !isNumber(name)
	})
}

// UnknownGroups returns the names of which the system says that they are no group's.
func UnknownGroups(names []string) []string {
	return those(names, func(name string) bool {
		_, err := user.LookupGroup(name)
		return errors.Is(err, user.UnknownGroupError(name)) && !isNumber(name)
	})
}

// GroupsAmong returns those of the groups, given by name or number, that a user is in.
func GroupsAmong(uid int, groups []string) []string {
	var ids []string
	return those(groups, func(name string) bool {
		if ids == nil {
			ids = groupIDs(uid)
		}
		group, err := user.LookupGroup(name)
		if err != nil {
			return slices.Contains(ids, name)
		}
		return slices.Contains(ids, group.Gid)
	})
}

// groupIDs adds the caller's present groups to those on record, since a container
// has no record of its user.
func groupIDs(uid int) []string {
	ids := []string{}
	if u, err := user.LookupId(strconv.Itoa(uid)); err == nil {
		recorded, _ := u.GroupIds()
		ids = append(ids, recorded...)
	}
	if uid != os.Geteuid() {
		return ids
	}
	present, _ := os.Getgroups()
	for _, gid := range append(present, os.Getegid()) {
		ids = append(ids, strconv.Itoa(gid))
	}
	return ids
}

// those returns the names that match, or none if the directory service is too slow.
func those(names []string, match func(string) bool) []string {
	if len(names) == 0 || listHung.Load() {
		return nil
	}
	answer := make(chan []string, 1)
	go func() {
		answer <- slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !match(name) })
	}()
	select {
	case matching := <-answer:
		return matching
	case <-time.After(lookupTimeout):
		listHung.Store(true)
		return nil
	}
}

func isNumber(name string) bool {
	_, err := strconv.ParseUint(name, 10, 32)
	return err == nil
}
