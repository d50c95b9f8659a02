// Reads the machine file.
#include "sim.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool is(const char *a, const char *b) { return strcmp(a, b) == 0; }

void fail(const char *what, const char *detail) {
	fprintf(stderr, "simulator: %s: %s\n", what, detail);
	_exit(99);
}

long parse_us(const char *text) {
	char *unit;
	double n = strtod(text, &unit);
	if (is(unit, "us")) return n;
	if (is(unit, "ms")) return n * 1e3;
	if (is(unit, "s")) return n * 1e6;
	fail("not a duration", text);
}

long parse_mib(const char *text) {
	char *unit;
	double n = strtod(text, &unit);
	if (unit != text && (is(unit, "M") || is(unit, ""))) return n;
	if (is(unit, "G")) return n * 1024;
	fail("not a size", text);
}

// next_word cuts the next word, or "quoted words", off the line.
static char *next_word(char **line) {
	char *word = *line + strspn(*line, " \t\n");
	if (!*word || *word == '#') return NULL;
	bool quoted = *word == '"';
	word += quoted;
	char *end = word + strcspn(word, quoted ? "\"" : " \t\n");
	*line = end + (*end != 0);
	*end = 0;
	return word;
}

static char *next_pair(char **line, char **value) {
	char *key = next_word(line);
	if (!key) return NULL;
	if (!(*value = strchr(key, '='))) fail("expected key=value", key);
	*(*value)++ = 0;
	return key;
}

static void copy(char *to, const char *word) {
	if (!word) fail("machine file", "a value is missing");
	snprintf(to, WORD, "%s", word);
}

static void make_uuid(char *to, const char *prefix, unsigned n) {
	snprintf(to, WORD, "%s-%08x-51b0-4000-8000-%012x", prefix, (n + 1) * 2654435761u, n);
}

// gpu "NVIDIA A100" total=40G used=300 util=5 count=4
static void add_gpus(struct machine *m, char *line) {
	struct gpu g = {.total = 24576, .minor = -1, .bus = -1};
	long count = 1;
	copy(g.name, next_word(&line));
	for (char *key, *value; (key = next_pair(&line, &value));) {
		if (is(key, "total")) g.total = parse_mib(value);
		else if (is(key, "reserved")) g.reserved = parse_mib(value);
		else if (is(key, "used")) g.used = parse_mib(value);
		else if (is(key, "util")) g.util = atol(value);
		else if (is(key, "encoder")) g.engine[ENCODER] = atol(value);
		else if (is(key, "decoder")) g.engine[DECODER] = atol(value);
		else if (is(key, "jpeg")) g.engine[JPEG] = atol(value);
		else if (is(key, "optical-flow")) g.engine[OPTICAL_FLOW] = atol(value);
		else if (is(key, "minor")) g.minor = atol(value);
		else if (is(key, "bus")) g.bus = atol(value);
		else if (is(key, "island")) g.island = atol(value);
		else if (is(key, "switch")) g.pcie_switch = atol(value);
		else if (is(key, "numa")) g.numa = atol(value);
		else if (is(key, "speed")) g.speed = atol(value);
		else if (is(key, "recovery")) g.recovery = atol(value);
		else if (is(key, "ecc")) g.ecc = atol(value);
		else if (is(key, "count")) count = atol(value);
		else if (is(key, "uuid")) copy(g.uuid, value);
		else if (is(key, "fault")) copy(g.fault, value);
		else if (is(key, "mode")) copy(g.mode, value);
		else if (is(key, "memory")) copy(g.memory, value);
		else if (is(key, "full-while")) copy(g.full_while, value);
		else fail("unknown gpu setting", key);
	}
	while (count-- > 0) {
		if (m->gpus == MAX_GPUS) fail("machine file", "too many GPUs");
		int index = m->gpus++;
		struct gpu *added = &m->gpu[index];
		*added = g;
		if (g.minor < 0) added->minor = m->first_minor + index;
		if (g.bus < 0) added->bus = index + 1;
		if (!*g.uuid) make_uuid(added->uuid, "GPU", index);
	}
}

// mig 3g.20gb total=20G compute=3
static void add_instances(struct gpu *g, int index, char *line) {
	struct instance in = {.gpu_instance = g->instances + 1};
	long count = 1;
	copy(in.profile, next_word(&line));
	for (char *key, *value; (key = next_pair(&line, &value));) {
		if (is(key, "total")) in.total = parse_mib(value);
		else if (is(key, "compute")) count = atol(value);
		else fail("unknown mig setting", key);
	}
	if (!in.total) fail("mig needs total=", in.profile);
	for (; in.compute_instance < count; in.compute_instance++) {
		if (g->instances == MAX_MIG) fail("machine file", "too many MIG instances");
		make_uuid(in.uuid, "MIG", 256 + index * 8 + g->instances + 1);
		g->instance[g->instances++] = in;
	}
}

// process pid=812 memory=4 kind=graphics
static void add_process(struct gpu *g, char *line) {
	if (g->fixed_uses == MAX_FIXED) fail("machine file", "too many processes");
	struct use u = {.kind = COMPUTE, .instance = g->instances, .fixed = true};
	for (char *key, *value; (key = next_pair(&line, &value));) {
		if (is(key, "pid")) u.pid = strtoul(value, NULL, 10);
		else if (is(key, "memory")) u.mib = parse_mib(value);
		else if (is(key, "kind") && is(value, "graphics")) u.kind = GRAPHICS;
		else if (is(key, "kind") && is(value, "both")) u.kind = GRAPHICS | COMPUTE;
		else if (is(key, "kind") && is(value, "mps")) u.kind = MPS;
		else fail("unknown process setting", key);
	}
	g->fixed[g->fixed_uses++] = u;
}

static long next_duration(char **line) {
	char word[WORD];
	copy(word, next_word(line));
	return parse_us(word);
}

static long next_number(char **line) {
	char word[WORD];
	copy(word, next_word(line));
	return atol(word);
}

void machine_load(struct machine *m, const char *dir) {
	char path[1100], text[512];
	memset(m, 0, offsetof(struct machine, gpu));
	snprintf(m->dir, sizeof m->dir, "%s", dir);
	copy(m->driver, "580.65.06");
	snprintf(path, sizeof path, "%s/machine", dir);
	FILE *f = fopen(path, "re");
	if (!f) fail("cannot read", path);
	while (fgets(text, sizeof text, f)) {
		char *line = text, *key = next_word(&line);
		if (!key) continue;
		if (is(key, "gpu")) add_gpus(m, line);
		else if (is(key, "mig") && m->gpus) add_instances(&m->gpu[m->gpus - 1], m->gpus - 1, line);
		else if (is(key, "process") && m->gpus) add_process(&m->gpu[m->gpus - 1], line);
		else if (is(key, "driver")) copy(m->driver, next_word(&line));
		else if (is(key, "init")) copy(m->init, next_word(&line));
		else if (is(key, "pids")) copy(m->pids, next_word(&line));
		else if (is(key, "dead-pids")) copy(m->dead_pids, next_word(&line));
		else if (is(key, "first-minor")) m->first_minor = next_number(&line);
		else if (is(key, "start-cost")) m->start_us = next_duration(&line);
		else if (is(key, "call-cost")) m->call_us = next_duration(&line);
		else if (is(key, "release-delay")) m->release_us = next_duration(&line);
		else fail("unknown line", key);
	}
	fclose(f);
}
