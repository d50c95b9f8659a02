// The relay process. It never starts the Go runtime, so it is one thread that no process
// limit can crash, and it keeps the mask that it was started with: all signals blocked.
#define _GNU_SOURCE
#include "relay.h"
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

static const char name[] = "job-relay";

struct relay {
	int socket, pipe, file, tail;
	struct relay_answer answer;
};

// recent is a ring of the latest output, of which there have been so many bytes in all.
static char recent[RELAY_TAIL];
static uint64_t total;

static int receive_files(struct relay *r) {
	int files[3];
	char byte;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof files)];
	struct msghdr message = {
		.msg_iov = &(struct iovec){&byte, 1}, .msg_iovlen = 1,
		.msg_control = control, .msg_controllen = sizeof control,
	};
	if (recvmsg(r->socket, &message, 0) != 1) return 0;
	struct cmsghdr *header = CMSG_FIRSTHDR(&message);
	if (!header || header->cmsg_len != CMSG_LEN(sizeof files)) return 0;
	memcpy(files, CMSG_DATA(header), sizeof files);
	r->pipe = files[0];
	r->file = files[1];
	r->tail = files[2];
	return 1;
}

// store drops what the file refuses. Waiting for room would block the job.
static void store(struct relay *r, const char *data, ssize_t left) {
	while (left > 0) {
		ssize_t written = write(r->file, data, left);
		if (written <= 0) {
			r->answer.lost += left;
			r->answer.cause = errno;
			return;
		}
		data += written;
		left -= written;
	}
}

static void remember(const char *data, ssize_t left) {
	while (left > 0) {
		ssize_t at = total % RELAY_TAIL, part = left < RELAY_TAIL - at ? left : RELAY_TAIL - at;
		memcpy(recent + at, data, part);
		total += part;
		data += part;
		left -= part;
	}
}

static void save_tail(struct relay *r) {
	size_t at = total % RELAY_TAIL;
	struct iovec parts[] = {{recent + at, total < RELAY_TAIL ? 0 : RELAY_TAIL - at}, {recent, at}};
	if (pwritev(r->tail, parts, 2, 0) < 0) r->tail = -1;
}

// pass takes a whole pipe's worth at once, so that it cuts no write in two. Another
// job may be appending to the same file.
static ssize_t pass(struct relay *r) {
	static char buffer[1 << 20];
	ssize_t length = read(r->pipe, buffer, sizeof buffer);
	store(r, buffer, length);
	remember(buffer, length);
	return length;
}

// drain passes on what is there now. A daemon may never stop writing.
static void drain(struct relay *r) {
	int waiting = 0;
	ioctl(r->pipe, FIONREAD, &waiting);
	for (ssize_t length; waiting > 0 && (length = pass(r)) > 0;) waiting -= length;
}

static void tell(struct relay *r) {
	save_tail(r);
	if (send(r->socket, &r->answer, sizeof r->answer, MSG_DONTWAIT) > 0) r->answer.lost = 0;
}

static void answer(struct relay *r) {
	if (read(r->socket, &r->answer.ticket, sizeof r->answer.ticket) <= 0) {
		r->socket = -1; // gpurun has gone, and the writers have not
		return;
	}
	drain(r);
	tell(r);
}

static void serve(struct relay *r) {
	for (;;) {
		struct pollfd events[] = {{.fd = r->socket, .events = POLLIN}, {.fd = r->pipe, .events = POLLIN}};
		poll(events, 2, -1);
		if (events[0].revents) answer(r);
		else if (events[1].revents && pass(r) == 0) break;
	}
	tell(r);
}

// The priority puts this before package spawn's constructor.
__attribute__((constructor(101))) static void become_relay(int argc, char **argv) {
	if (argc != 2 || strcmp(argv[0], name) != 0) return;
	prctl(PR_SET_NAME, name);
	struct relay r = {.socket = atoi(argv[1])};
	// For a daemon's sake it may live long, and must keep no file system busy.
	if (chdir("/") != 0 || !receive_files(&r)) _exit(1);
	serve(&r);
	_exit(0);
}
