package rig

// These types spell out the JSON that users rely on. They are deliberately not
// the product's, so that a renamed field fails a test.

// A Report is the file of --report.
type Report struct {
	Schema    int       `json:"schema"`
	ExitCode  int       `json:"exit_code"`
	Signal    *string   `json:"signal"`
	Error     *string   `json:"error"`
	EndedBy   string    `json:"ended_by"`
	Memory    *string   `json:"memory"`
	GPUs      []UsedGPU `json:"gpus"`
	Leftovers []Named   `json:"leftovers"`
	Survivors []Named   `json:"survivors"`
	Kept      []Named   `json:"kept"`
	Notes     []struct {
		Kind string `json:"kind"`
		Text string `json:"text"`
	} `json:"notes"`
}

// A UsedGPU is a GPU in a report or in the history.
type UsedGPU struct {
	Index    int    `json:"index"`
	UUID     string `json:"uuid"`
	Reserved int64  `json:"reserved_bytes"`
	Peak     *int64 `json:"peak_bytes"`
}

// Named is a process in a report.
type Named struct {
	PID  int    `json:"pid"`
	Name string `json:"name"`
}

// Status is the output of `gpurun status --json`.
type Status struct {
	Schema int `json:"schema"`
	GPUs   []struct {
		Index     int      `json:"index"`
		UUID      string   `json:"uuid"`
		Name      string   `json:"name"`
		Total     *int64   `json:"total_bytes"`
		Free      *int64   `json:"free_bytes"`
		Available *int64   `json:"available_bytes"`
		Processes []Holder `json:"processes"`
	} `json:"gpus"`
	Jobs      []Job    `json:"jobs"`
	Queue     []Job    `json:"queue"`
	Leftovers []Holder `json:"leftovers"`
}

// A Holder is a process in a status.
type Holder struct {
	PID     int     `json:"pid"`
	User    *string `json:"user"`
	Command *string `json:"command"`
	Used    *int64  `json:"used_bytes"`
	State   string  `json:"state"`
}

// A Job is running or queued.
type Job struct {
	ID       string   `json:"id"`
	PID      int      `json:"pid"`
	User     string   `json:"user"`
	Since    string   `json:"since"`
	UUIDs    []string `json:"gpu_uuids"`
	Reserved int64    `json:"reserved_bytes"`
}

// Report reads a report.
func (m *Machine) Report(name string) Report {
	m.T.Helper()
	return Decode[Report](m.T, m.Read(name))
}

// Status runs `gpurun status --json`.
func (m *Machine) Status() Status {
	m.T.Helper()
	return Decode[Status](m.T, m.Run("gpurun status --json").Exits(0).Stdout)
}

// State returns the state that a status gives a process, or "".
func (s Status) State(pid int) string {
	for _, g := range s.GPUs {
		for _, p := range g.Processes {
			if p.PID == pid {
				return p.State
			}
		}
	}
	return ""
}
