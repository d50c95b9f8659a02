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
	card, processes uint64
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
	work := placement.Work{Seen: percent > 0}
	if !work.Seen {
		burst, ret := u.sawBurst()
		if ret != nvml.SUCCESS && !keepsNoSamples(ret) {
			return nil
		}
		work.Seen, work.Continuous = burst, ret == nvml.SUCCESS
	}
	for _, s := range u.processSamples() {
		// A share rounds to 0%, and the card's figure leaves out the video engines.
		worked := work.Seen || s.SmUtil > 0 || s.EncUtil > 0 || s.DecUtil > 0
		if worked && !slices.Contains(work.PIDs, int(s.Pid)) {
			work.PIDs = append(work.PIDs, int(s.Pid))
		}
	}
	work.Seen = work.Seen || len(work.PIDs) > 0
	return &work
}

func keepsNoSamples(ret nvml.Return) bool {
	return ret == nvml.ERROR_NOT_SUPPORTED || ret == nvml.ERROR_NO_PERMISSION
}

// sawBurst reports whether the card's buffer has a busy sample that is new. It reads
// the whole buffer, so that a clock that is set back hides nothing.
func (u *unit) sawBurst() (bool, nvml.Return) {
	if !u.lib.has("nvmlDeviceGetSamples") {
		return false, nvml.ERROR_NOT_SUPPORTED
	}
	_, samples, ret := u.device.GetSamples(nvml.GPU_UTILIZATION_SAMPLES, 0)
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
	isNew := latest != 0 && latest != u.marks.card
	u.marks.card = latest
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
