package users

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
)

var (
	unknownGroups = newMemory[[]string](&system)
	memberships   = newMemory[[]string](&system)
)

// UnknownGroups returns the names of which the system says that they are no group's.
func UnknownGroups(names []string) []string {
	return unknown(unknownGroups, names, func(name string) bool {
		_, err := user.LookupGroup(name)
		return errors.Is(err, user.UnknownGroupError(name))
	})
}

// GroupsAmong returns those of the groups, given by name or number, that a user is
// in. With an error, it returns those that are known without the service.
func GroupsAmong(uid int, groups []string) ([]string, error) {
	if len(groups) == 0 {
		return nil, nil
	}
	present := presentGroups(uid)
	byNumber := slices.DeleteFunc(slices.Clone(groups), func(name string) bool { return !slices.Contains(present, name) })
	u, err := account(uid)
	if err != nil {
		return byNumber, err
	}
	in, err := memberships.ask(fmt.Sprintf("%d %q", uid, groups), func() ([]string, error) { return lookUpGroups(u, present, groups) })
	if err != nil {
		return byNumber, err
	}
	return in, nil
}

func lookUpGroups(u user.User, present, groups []string) (in []string, err error) {
	var recorded []string
	if u.Username != "" {
		recorded, err = u.GroupIds()
	}
	if err != nil {
		return nil, err
	}
	for _, name := range groups {
		id, err := groupID(name)
		if err != nil {
			return nil, err
		}
		if slices.Contains(recorded, id) || slices.Contains(present, id) {
			in = append(in, name)
		}
	}
	return in, nil
}

// groupID takes a name that is no group's for a number.
func groupID(name string) (string, error) {
	group, err := user.LookupGroup(name)
	if errors.Is(err, user.UnknownGroupError(name)) {
		return name, nil
	}
	if err != nil {
		return "", err
	}
	return group.Gid, nil
}

// presentGroups returns the caller's groups by the kernel, since a container has no
// record of its user.
func presentGroups(uid int) (ids []string) {
	if uid != os.Geteuid() {
		return nil
	}
	present, _ := os.Getgroups()
	for _, gid := range append(present, os.Getegid()) {
		ids = append(ids, strconv.Itoa(gid))
	}
	return ids
}
