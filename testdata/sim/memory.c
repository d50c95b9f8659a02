// An allocation is a lock on a byte range of dev/nvidiaN. The lock belongs to
// the open file, so like GPU memory it is inherited by forked children, stays
// charged to the PID that took it, and returns on the last close.
//
// The range starts at  pid<<40 | kind<<37 | instance<<34 | serial<<22  and is
// one byte longer than the size in MiB.
#include "sim.h"
#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { MAX_USES = 4096, SERIALS = 4096, BUFFERED_US = 15000000 };

static struct use decode(long start, long length) {
	return (struct use){.pid = start >> 40, .kind = start >> 37 & 7, .instance = start >> 34 & 7, .mib = length - 1, .start = start};
}

static int open_device(const struct machine *m, const struct gpu *g, int flags) {
	char path[1100];
	snprintf(path, sizeof path, "%s/dev/nvidia%ld", m->dir, g->minor);
	return open(path, flags, 0666);
}

// leave_trace lets an allocation be counted for release-delay after its last
// close. A time of zero on the file means that nobody has seen it closed yet.
static void leave_trace(const struct machine *m, const struct gpu *g, struct flock range) {
	char path[1200];
	snprintf(path, sizeof path, "%s/dev/slow-%ld-%ld-%ld", m->dir, g->minor, range.l_start, range.l_len);
	int fd = open(path, O_CREAT | O_WRONLY, 0666);
	futimens(fd, (struct timespec[2]){{0}, {0}});
	close(fd);
}

static unsigned long long now_us(void) {
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000ull + now.tv_nsec / 1000;
}

static int open_bursts(const struct machine *m, const struct gpu *g, int flags) {
	char path[1100];
	snprintf(path, sizeof path, "%s/dev/bursts-%ld", m->dir, g->minor);
	return open(path, flags | O_CLOEXEC, 0666);
}

static void record_burst(const struct machine *m, const struct gpu *g, struct use u) {
	struct burst b = {now_us(), u.pid, u.mib};
	int fd = open_bursts(m, g, O_WRONLY | O_APPEND | O_CREAT);
	if (write(fd, &b, sizeof b) != sizeof b) fail("cannot record a burst in", m->dir);
	close(fd);
}

// memory_bursts lists the recent bursts, and then the BUSY uses that still last.
int memory_bursts(const struct machine *m, const struct gpu *g, struct burst *out, int room) {
	static struct use uses[MAX_USES];
	unsigned long long now = now_us();
	int n = 0, fd = open_bursts(m, g, O_RDONLY);
	if (fd >= 0) {
		lseek(fd, -(room / 2) * (long)sizeof *out, SEEK_END); // a shorter file is read whole
		while (n < room && read(fd, &out[n], sizeof *out) == sizeof *out) n += out[n].time + BUFFERED_US > now;
		close(fd);
	}
	for (int i = memory_uses(m, g, uses, MAX_USES) - 1; i >= 0 && n < room; i--)
		if (uses[i].kind == BUSY) out[n++] = (struct burst){now, uses[i].pid, uses[i].mib};
	return n;
}

int memory_take(const struct machine *m, const struct gpu *g, struct use u) {
	mode_t mask = umask(0);
	int fd = open_device(m, g, O_RDWR | O_CREAT);
	if (fd < 0) fail("cannot open a device in", m->dir);
	for (long serial = 0; serial < SERIALS; serial++) {
		struct flock range = {.l_type = F_WRLCK, .l_len = u.mib + 1};
		range.l_start = (long)u.pid << 40 | (long)u.kind << 37 | (long)u.instance << 34 | serial << 22;
		if (fcntl(fd, F_OFD_SETLK, &range) != 0) continue;
		if (m->release_us) leave_trace(m, g, range);
		if (u.kind == BUSY) record_burst(m, g, u);
		umask(mask);
		return fd;
	}
	fail("too many allocations on", g->uuid);
}

// find_locks lists the locks in [from, to). The kernel names any one of them.
static int find_locks(int fd, long from, long to, struct use *out, int room) {
	struct flock range = {.l_type = F_WRLCK, .l_start = from, .l_len = to - from};
	if (room == 0 || from >= to || fcntl(fd, F_OFD_GETLK, &range) != 0 || range.l_type == F_UNLCK) return 0;
	int n = find_locks(fd, from, range.l_start, out, room - 1);
	out[n++] = decode(range.l_start, range.l_len);
	return n + find_locks(fd, range.l_start + range.l_len, to, out + n, room - n);
}

static bool listed(const struct use *uses, int n, long start, long length) {
	for (int i = 0; i < n; i++)
		if (uses[i].start == start && uses[i].mib == length - 1) return true;
	return false;
}

// add_traces appends to n uses. One that has closed since they were listed must
// not count twice.
static int add_traces(const struct machine *m, const struct gpu *g, int device, struct use *out, int n, int room) {
	char path[1100];
	snprintf(path, sizeof path, "%s/dev", m->dir);
	DIR *dir = opendir(path);
	for (struct dirent *e; dir && n < room && (e = readdir(dir));) {
		long minor, start, length;
		struct use held;
		struct stat st;
		struct timespec now;
		if (sscanf(e->d_name, "slow-%ld-%ld-%ld", &minor, &start, &length) != 3 || minor != g->minor) continue;
		if (listed(out, n, start, length)) continue;
		// A later process with the same PID may have its own lock there.
		bool still_held = find_locks(device, start, start + 1, &held, 1) && held.mib == length - 1;
		if (still_held || fstatat(dirfd(dir), e->d_name, &st, 0) != 0) continue;
		clock_gettime(CLOCK_REALTIME, &now);
		long age = (now.tv_sec - st.st_mtim.tv_sec) * 1000000 + (now.tv_nsec - st.st_mtim.tv_nsec) / 1000;
		if (st.st_mtim.tv_sec == 0) utimensat(dirfd(dir), e->d_name, NULL, 0);
		if (st.st_mtim.tv_sec == 0 || age < m->release_us) out[n++] = decode(start, length);
		else unlinkat(dirfd(dir), e->d_name, 0);
	}
	if (dir) closedir(dir);
	return n;
}

int memory_uses(const struct machine *m, const struct gpu *g, struct use *out, int room) {
	int n = 0;
	for (; n < g->fixed_uses && n < room; n++) out[n] = g->fixed[n];
	int fd = open_device(m, g, O_RDONLY | O_CLOEXEC);
	if (fd < 0) return n;
	n += find_locks(fd, 0, LONG_MAX, out + n, room - n);
	if (m->release_us) n = add_traces(m, g, fd, out, n, room);
	close(fd);
	return n;
}

static bool exists(const struct machine *m, const char *name) {
	char pattern[1200];
	snprintf(pattern, sizeof pattern, "%s/%s", m->dir, name);
	glob_t found;
	if (glob(pattern, GLOB_NOSORT, NULL, &found)) return false;
	globfree(&found);
	return true;
}

static bool share_memory(const struct gpu *g, int instance, int other) {
	return other && g->instance[instance - 1].gpu_instance == g->instance[other - 1].gpu_instance;
}

long memory_used(const struct machine *m, const struct gpu *g, int instance) {
	static struct use uses[MAX_USES];
	if (*g->full_while && exists(m, g->full_while)) return g->total;
	long used = instance ? 0 : g->used;
	int n = memory_uses(m, g, uses, MAX_USES);
	for (int i = 0; i < n; i++)
		if (uses[i].kind != BUSY && (!instance || share_memory(g, instance, uses[i].instance))) used += uses[i].mib;
	return used;
}

// Each ECC error is a byte of a file beside the card's device.
static void ecc_path(char path[1100], const struct machine *m, const struct gpu *g) {
	snprintf(path, 1100, "%s/dev/ecc%ld", m->dir, g->minor);
}

long ecc_errors(const struct machine *m, const struct gpu *g) {
	char path[1100];
	struct stat file;
	ecc_path(path, m, g);
	return g->ecc + (stat(path, &file) == 0 ? file.st_size : 0);
}

void ecc_strike(const struct machine *m, const struct gpu *g) {
	char path[1100];
	ecc_path(path, m, g);
	mode_t mask = umask(0);
	int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
	umask(mask);
	if (fd < 0 || write(fd, "x", 1) != 1) fail("cannot write", path);
	close(fd);
}
