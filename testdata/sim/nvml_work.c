// The library's figures of utilisation.
#include "nvml.h"
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static struct use uses[4096];

API int nvmlDeviceGetUtilizationRates(handle h, unsigned gpu_memory[2]) {
	DEVICE_CALL(h);
	if (g->instances || is(g->fault, "no-utilization")) return NOT_SUPPORTED;
	char reader[64];
	snprintf(reader, sizeof reader, "%d %td\n", getpid(), g - m.gpu);
	tell("readings", reader);
	long busy = g->util;
	for (int i = memory_uses(&m, g, uses, 4096) - 1; i >= 0; i--)
		if (uses[i].kind == BUSY) busy += uses[i].mib;
	gpu_memory[0] = busy > 100 ? 100 : busy;
	gpu_memory[1] = gpu_memory[0] / 2;
	return SUCCESS;
}

static int engine_rate(handle h, enum engine engine, unsigned *percent, unsigned *period_us) {
	DEVICE_CALL(h);
	if (g->instances || is(g->fault, "no-utilization")) return NOT_SUPPORTED;
	*percent = is(g->fault, "engine-bursts") ? 0 : g->engine[engine];
	*period_us = 167000;
	return SUCCESS;
}

#define ENGINE(name, engine) \
	API int nvmlDeviceGet##name##Utilization(handle h, unsigned *percent, unsigned *period_us) { return engine_rate(h, engine, percent, period_us); }

ENGINE(Encoder, ENCODER)
ENGINE(Decoder, DECODER)
#ifndef OLD
ENGINE(Jpg, JPEG)
ENGINE(Ofa, OPTICAL_FLOW)
#endif

// samples_after fills bursts from the card's buffer, which runs dry while it is idle.
static struct burst bursts[128];
static unsigned samples_after(const struct gpu *g, unsigned long long seen) {
	unsigned n = 0;
	int total = memory_bursts(&m, g, bursts, 128);
	for (struct burst *b = bursts; b < bursts + total; b++)
		if (b->time > seen && b->percent) bursts[n++] = *b;
	return n;
}

// engine_sample puts in bursts the latest sample of an engine, if that works.
static unsigned engine_sample(const struct gpu *g, enum engine engine) {
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	bursts[0] = (struct burst){.time = now.tv_sec * 1000000ull + now.tv_nsec / 1000, .percent = g->engine[engine]};
	return g->engine[engine] > 0;
}

struct sample {
	unsigned long long time, value;
};

API int nvmlDeviceGetSamples(handle h, int type, unsigned long long seen, int *value_type, unsigned *count, struct sample *out) {
	DEVICE_CALL(h);
	enum { GPU_UTILIZATION = 1, UNSIGNED_INT = 1 };
	if (g->instances || is(g->fault, "no-samples")) return NOT_SUPPORTED;
	enum engine engine = type == 3 ? ENCODER : type == 4 ? DECODER : type == 8 ? JPEG : type == 9 ? OPTICAL_FLOW : ENGINES;
	if (type != GPU_UTILIZATION && engine == ENGINES) return NOT_SUPPORTED;
	unsigned n = type == GPU_UTILIZATION ? samples_after(g, seen) : engine_sample(g, engine);
	if (!n) return NOT_FOUND;
	*value_type = UNSIGNED_INT;
	if (!out) return *count = sizeof bursts / sizeof *bursts, SUCCESS;
	if (n < *count) *count = n;
	for (unsigned i = 0; i < *count; i++) out[i] = (struct sample){bursts[i].time, bursts[i].percent};
	return SUCCESS;
}

struct process_sample {
	unsigned pid;
	unsigned long long time;
	unsigned sm, memory, encoder, decoder;
};

API int nvmlDeviceGetProcessUtilization(handle h, struct process_sample *out, unsigned *count, unsigned long long seen) {
	DEVICE_CALL(h);
	if (g->instances || is(g->fault, "no-samples")) return NOT_SUPPORTED;
	unsigned n = samples_after(g, seen);
	if (!n) return NOT_FOUND;
	if (!out) return *count = sizeof bursts / sizeof *bursts, INSUFFICIENT_SIZE;
	if (n < *count) *count = n;
	for (unsigned i = 0; i < *count; i++) {
		struct use u = {.pid = bursts[i].pid};
		shown(&u);
		out[i] = (struct process_sample){.pid = u.pid, .time = bursts[i].time, .sm = bursts[i].percent};
	}
	return SUCCESS;
}
