package placement

// An obstacle is what keeps a request off a GPU.
type obstacle int

const (
	none obstacle = iota

	// No job's ending removes these.
	faulty
	memoryUnknown
	singleInstance
	tooSmall
	idlenessUnknown
	parentShares

	// These pass.
	failing
	heldExclusively
	singleProcess
	notIdle
	tooFull
	heldBack
)

func (o obstacle) lasting() bool { return o != none && o < failing }

// obstacle returns the first thing that keeps r off a GPU, or none.
func (r Request) obstacle(l load) obstacle {
	_, need := r.need(l.gpu)
	wantsIdleCard := r.Exclusive && !r.takesTurns(l)
	switch {
	case l.gpu.Fault != "":
		return faulty
	case l.available == Unknown:
		return memoryUnknown
	case l.singleInstance && r.count() > 1:
		return singleInstance
	case need > l.capacity:
		return tooSmall
	case wantsIdleCard && l.gpu.hostManaged() && !l.gpu.Listed:
		return idlenessUnknown
	// The other job may be waiting for just the same, and then neither would end.
	case wantsIdleCard && l.parentShares():
		return parentShares
	case r.avoids(l):
		return failing
	case l.exclusive:
		return heldExclusively
	case l.gpu.OneProcess && !r.findsIdle(l):
		return singleProcess
	case wantsIdleCard && !r.findsIdle(l):
		return notIdle
	case r.Exclusive && l.siblings > 0:
		return notIdle
	case need > l.available:
		return tooFull
	case l.heldBack:
		return heldBack
	}
	return none
}

// takesTurns reports whether r needs the GPU to itself only among its siblings.
func (r Request) takesTurns(l load) bool {
	if l.parent == nil {
		return false
	}
	if l.parent.Exclusive {
		// An opaque parent's own processes would pass for a stranger's.
		return l.parent.Opaque
	}
	return r.AmongSiblings
}

// findsIdle reports whether nothing runs on the GPU, other than the jobs that r
// comes from.
func (r Request) findsIdle(l load) bool {
	if l.jobs > 0 || l.computing {
		return false
	}
	return l.gpu.NUMA || !l.muchUnowned
}
