package driver

import "github.com/NVIDIA/go-nvml/pkg/nvml"

// An engine is a part of a card whose work its utilisation, which counts only
// kernels, leaves out.
type engine struct {
	symbol  string
	rate    func(nvml.Device) (percent, period uint32, ret nvml.Return)
	samples nvml.SamplingType
	// worked reports whether a process's sample shows work here. It is nil where
	// those samples have no such figure.
	worked func(nvml.ProcessUtilizationSample) bool
}

var engines = []engine{
	{"nvmlDeviceGetEncoderUtilization", nvml.Device.GetEncoderUtilization, nvml.ENC_UTILIZATION_SAMPLES, encoded},
	{"nvmlDeviceGetDecoderUtilization", nvml.Device.GetDecoderUtilization, nvml.DEC_UTILIZATION_SAMPLES, decoded},
	{"nvmlDeviceGetJpgUtilization", nvml.Device.GetJpgUtilization, nvml.JPG_UTILIZATION_SAMPLES, nil},
	{"nvmlDeviceGetOfaUtilization", nvml.Device.GetOfaUtilization, nvml.OFA_UTILIZATION_SAMPLES, nil},
}

func encoded(s nvml.ProcessUtilizationSample) bool { return s.EncUtil > 0 }
func decoded(s nvml.ProcessUtilizationSample) bool { return s.DecUtil > 0 }

// busiestEngine returns the highest of the engines' figures, in percent.
func (u *unit) busiestEngine() (most int) {
	for _, e := range engines {
		percent, _ := u.engineRate(e)
		most = max(most, percent)
	}
	return most
}

// engineRate returns 0 with any error.
func (u *unit) engineRate(e engine) (int, nvml.Return) {
	if !u.lib.has(e.symbol) {
		return 0, nvml.ERROR_NOT_SUPPORTED
	}
	percent, _, ret := e.rate(u.device)
	if ret != nvml.SUCCESS {
		return 0, ret
	}
	return int(min(percent, 100)), ret
}

// engineWork returns what an engine has done since the last call. One that the card
// lacks has done nothing, all the time.
func (u *unit) engineWork(e engine) (w partWork, known bool) {
	percent, ret := u.engineRate(e)
	if ret != nvml.SUCCESS {
		return partWork{continuous: true}, isWithheld(ret)
	}
	return u.partWork(percent, e.samples)
}
