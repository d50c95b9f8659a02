package driver

import (
	"encoding/binary"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpurun/gpurun/placement"
)

// workMarks say how far the driver's buffers of samples have been read. They are
// the driver's own timestamps, as its clock need not be ours.
type workMarks struct {
	card      [nvml.SAMPLINGTYPE_COUNT]uint64
	processes uint64
}

// readWork returns what the unit has done since the last call, or nil if that is
// not known.
func (u *unit) readWork(g placement.GPU) *placement.Work {
	percent := g.Utilization
	if empty(g) {
		// Its zero may have been assumed.
		percent = u.utilization(g, Full)
	}
	if percent == unknown || g.Fault != "" {
		return nil
	}
	card, known := u.partWork(percent, nvml.GPU_UTILIZATION_SAMPLES)
	if !known {
		return nil
	}
	samples := u.processSamples()
	unattributed := false
	for _, e := range engines {
		part, known := u.engineWork(e)
		if !known {
			return nil
		}
		card.seen = card.seen || part.seen
		card.continuous = card.continuous && part.continuous
		attributed := e.worked != nil && slices.ContainsFunc(samples, e.worked)
		if part.seen && !attributed {
			unattributed = true
		}
	}
	work := placement.Work{Seen: card.seen, Continuous: card.continuous}
	// Naming the processes that did the rest would charge this work to them too.
	if !unattributed {
		work.PIDs = workers(samples, card.seen)
	}
	work.Seen = work.Seen || len(work.PIDs) > 0
	return &work
}

// workers takes every sample for work if the card has shown any, since a share
// rounds to 0%.
func workers(samples []nvml.ProcessUtilizationSample, cardWorked bool) (pids []int) {
	for _, s := range samples {
		worked := cardWorked || s.SmUtil > 0 || encoded(s) || decoded(s)
		if worked && !slices.Contains(pids, int(s.Pid)) {
			pids = append(pids, int(s.Pid))
		}
	}
	return pids
}

// A partWork is what one part of a card has done. continuous means that the driver
// kept samples of it.
type partWork struct{ seen, continuous bool }

// partWork looks in the driver's buffer only if the part is idle at this moment.
func (u *unit) partWork(percent int, kind nvml.SamplingType) (w partWork, known bool) {
	if percent > 0 {
		return partWork{seen: true}, true
	}
	burst, ret := u.sawBurst(kind)
	return partWork{seen: burst, continuous: ret == nvml.SUCCESS}, ret == nvml.SUCCESS || isWithheld(ret)
}

// isWithheld tells a figure that this card or driver never gives from a failure. An
// old driver takes a new kind of sample for an invalid argument.
func isWithheld(ret nvml.Return) bool {
	return ret == nvml.ERROR_NOT_SUPPORTED || ret == nvml.ERROR_NO_PERMISSION || ret == nvml.ERROR_INVALID_ARGUMENT
}

// sawBurst reports whether the card's buffer has a busy sample that is new. It reads
// the whole buffer, so that a clock that is set back hides nothing.
func (u *unit) sawBurst(kind nvml.SamplingType) (bool, nvml.Return) {
	if !u.lib.has("nvmlDeviceGetSamples") {
		return false, nvml.ERROR_NOT_SUPPORTED
	}
	_, samples, ret := u.device.GetSamples(kind, 0)
	if ret == nvml.ERROR_NOT_FOUND {
		// The buffer of an idle card runs dry.
		return false, nvml.SUCCESS
	}
	if ret != nvml.SUCCESS {
		return false, ret
	}
	var latest uint64
	for _, s := range samples {
		if binary.NativeEndian.Uint32(s.SampleValue[:]) > 0 {
			latest = max(latest, s.TimeStamp)
		}
	}
	isNew := latest != 0 && latest != u.marks.card[kind]
	u.marks.card[kind] = latest
	return isNew, nvml.SUCCESS
}

// processSamples returns the processes that have worked since the last call. None
// proves nothing: some drivers never name any.
func (u *unit) processSamples() (samples []nvml.ProcessUtilizationSample) {
	if !u.lib.has("nvmlDeviceGetProcessUtilization") {
		return nil
	}
	// go-nvml panics if the count grows between its two calls.
	defer func() {
		if recover() != nil {
			samples = nil
		}
	}()
	samples, ret := u.device.GetProcessUtilization(u.marks.processes)
	if ret != nvml.SUCCESS {
		return nil
	}
	for _, s := range samples {
		u.marks.processes = max(u.marks.processes, s.TimeStamp)
	}
	// Some drivers pad the list with blank entries.
	return slices.DeleteFunc(samples, func(s nvml.ProcessUtilizationSample) bool { return s == nvml.ProcessUtilizationSample{} })
}
