package mend

import (
	"github.com/gpurun/gpurun/internal/health"
	"github.com/gpurun/gpurun/placement"
)

// A Blame is a GPU that a failure points at.
type Blame struct {
	GPU   placement.GPU
	Cause health.Cause
	// ByDriver means that the driver's own figures say so, and not only the job's output.
	ByDriver bool
}

// Blames compares a failed job's GPUs as it got them with how they are now. Errors that
// were counted before it began prove nothing, unless its output tells of one too.
func Blames(given []placement.GPU, now placement.Snapshot, symptom Symptom) (blames []Blame) {
	for _, before := range given {
		after, _ := now.Find(before.UUID)
		hasRisen := before.ECCErrors != placement.Unknown && after.ECCErrors > before.ECCErrors
		switch {
		case hasRisen, after.ECCErrors > 0 && symptom == ECCError && len(given) == 1:
			blames = append(blames, Blame{GPU: before, Cause: health.ECC, ByDriver: true})
		case after.Fault == placement.Lost, after.Fault == placement.NeedsReset:
			blames = append(blames, Blame{GPU: before, Cause: health.Fault, ByDriver: true})
		}
	}
	// Of several GPUs, the output does not say which.
	if len(blames) > 0 || len(given) != 1 || !symptom.OfCard() {
		return blames
	}
	cause := health.ECC
	if symptom == NVLinkError {
		cause = health.NVLink
	}
	return []Blame{{GPU: given[0], Cause: cause}}
}
