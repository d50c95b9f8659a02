package users

// os/user begins every lookup of a user with the process's own, under a sync.Once.
// If that one hangs, no second try ever reaches the service.

/*
#include <pwd.h>
#include <string.h>

// find looks for name, or for uid if name is empty. It leaves the login name at the
// start of buffer, which is empty if there is no such user.
static int find(const char *name, uid_t uid, char *buffer, size_t size, gid_t *gid) {
	struct passwd entry, *found = NULL;
	int error = *name ? getpwnam_r(name, &entry, buffer, size, &found) : getpwuid_r(uid, &entry, buffer, size, &found);
	if (!found) {
		*buffer = 0;
		return error;
	}
	*gid = found->pw_gid;
	memmove(buffer, found->pw_name, strnlen(found->pw_name, size - 1) + 1);
	return 0;
}
*/
import "C"

import (
	"os/user"
	"strconv"
	"syscall"
)

// maxEntry is the room for one user's line of the password database.
const maxEntry = 16 << 10

// findUser looks for a name, or for uid if name is empty. Of the result only Username
// and Gid are set, and neither if there is no such user.
func findUser(name string, uid int) (user.User, error) {
	cName := make([]C.char, len(name)+1)
	for i := range len(name) {
		cName[i] = C.char(name[i])
	}
	buffer := make([]C.char, maxEntry)
	var gid C.gid_t
	errno := syscall.Errno(C.find(&cName[0], C.uid_t(uid), &buffer[0], maxEntry, &gid))
	// Some services say ENOENT for a user that they do not have.
	if errno != 0 && errno != syscall.ENOENT {
		return user.User{}, errno
	}
	if buffer[0] == 0 {
		return user.User{}, nil
	}
	return user.User{Username: C.GoString(&buffer[0]), Gid: strconv.FormatUint(uint64(gid), 10)}, nil
}
