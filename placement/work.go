package placement

// Work is what a GPU has done since it was last asked.
type Work struct {
	// Seen means that something ran on it.
	Seen bool `json:",omitempty"`
	// PIDs are the processes that the driver charges the work to, if it names any.
	// They may be thread IDs, or another namespace's.
	PIDs []int `json:",omitempty"`
	// Continuous means that the driver keeps samples. Otherwise only the last
	// second or so is known.
	Continuous bool `json:",omitempty"`
}
