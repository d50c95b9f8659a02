package job

// A Why is the cause of a failure. It is empty where that is not known.
type Why string

// The causes. The first four come from an attempt's output and the driver, and the rest
// are the words for what ended the job.
const (
	GPUOutOfMemory  Why = "gpu-oom"
	HostOutOfMemory Why = "host-oom"
	BadGPU          Why = "bad-gpu"
	PortInUse       Why = "port-in-use"

	TimeLimit        Why = "time-limit"
	IdleTimeout      Why = "idle-timeout"
	MaxMemory        Why = "max-memory"
	Overrun          Why = "overrun"
	FailedDependency Why = "dependency"
	Lost             Why = "lost"
)

// WhyOf returns why a job failed, from what ended it and its attempts.
func WhyOf(endedBy string, attempts []Attempt) Why {
	if why := Why(endedBy); why.IsLimit() || why == FailedDependency || why == Lost {
		return why
	}
	if n := len(attempts); n > 0 && attempts[n-1].EndedBy == endedBy {
		return attempts[n-1].Why
	}
	return ""
}

// IsLimit reports whether gpurun ended the job at a limit.
func (w Why) IsLimit() bool {
	return w == TimeLimit || w == IdleTimeout || w == MaxMemory || w == Overrun
}

// Remedy is the next step, where an option of another program is that.
func (w Why) Remedy() string {
	if w == PortInUse {
		return "for a free port, give torchrun --standalone, or accelerate launch --main_process_port 0"
	}
	return ""
}
