// Package usage is the accounts: who held which GPU, when, and how much of it.
// Each job's gpurun appends its own records, in a directory that all users share.
// docs/accounts.md describes the files.
package usage

import "time"

// Running is the EndedBy of a run that had not ended when it was recorded.
const Running = "running"

// A Run is a job's time on one set of GPUs. A borrower that was restarted has
// several, with one ID.
type Run struct {
	// User is the owner of the file that the run was read from.
	User int
	ID   string
	Host string
	// The GPUs were held from Start to End, after a wait of Waited.
	Start, End time.Time
	Waited     time.Duration
	EndedBy    string
	// ExitCode is as a shell shows it, or placement.Unknown.
	ExitCode int
	// Restarts is how many runs of the job came before this one.
	Restarts int
	Borrowed bool
	// Nested means that it ran inside another job, which is charged for it.
	Nested bool
	Cards  []Card
}

// A Card is a run's use of one GPU.
type Card struct {
	UUID, Label string
	// Reserved is 0 for a job with no size, and the whole card for an exclusive one.
	Reserved int64
	// Peak is in bytes and Utilization in percent. Either may be placement.Unknown.
	Peak        int64
	Utilization int
}
