// For LD_PRELOAD: a directory service that is slow to name a user. In the working
// directory, the file "slow-once" stalls one lookup, and "slow" each that meets it.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pwd.h>
#include <unistd.h>

int getpwuid_r(uid_t uid, struct passwd *entry, char *buffer, size_t size, struct passwd **found) {
	if (unlink("slow-once") == 0 || access("slow", F_OK) == 0) sleep(300);
	__typeof__(getpwuid_r) *next = dlsym(RTLD_NEXT, "getpwuid_r");
	return next(uid, entry, buffer, size, found);
}
