package placement

import "slices"

// A Claim is a running job's hold on its GPUs.
type Claim struct {
	ID     string
	Within string // the claim of the job that launched this one, if any
	User   int
	Shares []Share
	// Exclusive keeps every other job off its GPUs.
	Exclusive bool
	// Settled means that a job which reserved nothing has held memory for long
	// enough to be judged by that alone.
	Settled bool
	// PIDs are the driver's entries that are known to be this job's own.
	PIDs []int
	// Opaque means that the job's processes cannot be recognised from here.
	Opaque bool
	// Abandoned means that its supervisors died and some processes remain. It
	// reserves nothing, but its GPUs are not idle.
	Abandoned bool
}

// A Share is the part of a claim on one GPU.
type Share struct {
	UUID     string
	Reserved int64 // bytes; 0 if the job declared no size
}

// Available returns the memory of g that is neither used nor reserved, or
// Unknown.
func Available(g GPU, claims []Claim) int64 { return newFamily(claims, "").load(g).available }

// A load is what one GPU has to offer.
type load struct {
	gpu       GPU
	capacity  int64 // with nothing on it
	available int64
	claims    int
	sharers   int  // jobs with no size that have yet to take their memory
	exclusive bool // claimed exclusively
	occupied  bool // a compute process is on it
	crowded   bool // it has more memory without an owner than an idle card
	awaited   bool // held back for a waiter

	// As it will be once the jobs with claims have ended.
	laterAvailable              int64
	laterOccupied, laterCrowded bool
}

func (l load) idle() bool { return l.claims == 0 && !l.occupied && !l.crowded }

// score is what a new job can expect to have.
func (l load) score() int64 { return l.available / int64(1+l.sharers) }

func (l load) later() load {
	return load{gpu: l.gpu, capacity: l.capacity, available: l.laterAvailable, occupied: l.laterOccupied, crowded: l.laterCrowded}
}

// A family arranges claims as they look from inside one of them. The claims
// above that viewpoint are the viewer's own, and stand in nobody's way.
type family struct {
	enclosing []Claim // the nearest first
	peers     []Claim // the topmost of the others
	children  map[string][]Claim
}

func newFamily(claims []Claim, within string) family {
	byID := make(map[string]Claim, len(claims))
	claims = slices.Clone(claims)
	for i, c := range claims {
		// An ID that is used twice could make a claim its own descendant.
		if _, taken := byID[c.ID]; taken {
			claims[i].ID = ""
		} else {
			byID[c.ID] = c
		}
	}
	f := family{children: map[string][]Claim{}}
	encloses := map[string]bool{}
	for c, ok := byID[within]; ok && within != "" && !encloses[c.ID] && !c.Abandoned; c, ok = byID[c.Within] {
		encloses[c.ID] = true
		f.enclosing = append(f.enclosing, c)
	}
	for _, c := range claims {
		parent, nested := byID[c.Within]
		switch {
		case encloses[c.ID]:
		case nested && c.Within != "" && !encloses[c.Within] && !parent.Abandoned && !circular(c, byID):
			f.children[c.Within] = append(f.children[c.Within], c)
		default:
			f.peers = append(f.peers, c)
		}
	}
	return f
}

// circular guards against claims that name each other as their parent.
func circular(c Claim, byID map[string]Claim) bool {
	const deepest = 32
	for range deepest {
		parent, ok := byID[c.Within]
		if !ok || c.Within == "" {
			return false
		}
		c = parent
	}
	return true
}

func (c Claim) share(uuid string) (Share, bool) {
	i := slices.IndexFunc(c.Shares, func(s Share) bool { return s.UUID == uuid })
	if i < 0 {
		return Share{}, false
	}
	return c.Shares[i], true
}

func (c Claim) owns(p Process) bool { return slices.Contains(c.PIDs, p.PID) }

// A tally adds up a claim and those nested in it, on one GPU.
type tally struct {
	taken, pending int64
	leaving        []int // PIDs that end with these jobs
	unseen         int64 // the most that opaque jobs may hold
	stays          bool  // an abandoned job is among them
}

func (f family) tally(c Claim, l *load) tally {
	var t tally
	for _, child := range f.children[c.ID] {
		t.add(f.tally(child, l))
	}
	share, here := c.share(l.gpu.UUID)
	if c.Abandoned {
		if here {
			l.claims++
			t.stays = true
		}
		return t
	}
	t.taken += l.gpu.Held(c.owns)
	t.leaving = append(t.leaving, c.PIDs...)
	if !here {
		return t
	}
	l.claims++
	l.exclusive = l.exclusive || c.Exclusive
	if share.Reserved == 0 && !c.Settled {
		l.sharers++
	}
	if c.Opaque && share.Reserved == 0 {
		t.unseen = l.gpu.Used
	} else if c.Opaque {
		t.unseen = share.Reserved
	}
	// Nested reservations come out of their parent's, as far as that goes.
	t.pending = max(t.pending, share.Reserved-t.taken)
	return t
}

func (t *tally) add(other tally) {
	t.taken += other.taken
	t.pending += other.pending
	t.unseen += other.unseen
	t.leaving = append(t.leaving, other.leaving...)
	t.stays = t.stays || other.stays
}

func (f family) load(g GPU) load {
	l := load{gpu: g, capacity: g.Free + g.Used}
	var all tally
	var siblings int64
	for _, c := range f.peers {
		t := f.tally(c, &l)
		all.add(t)
		if len(f.enclosing) > 0 && c.Within == f.enclosing[0].ID {
			siblings += t.taken + t.pending
		}
	}
	if g.Free == Unknown {
		l.capacity, l.available, l.laterAvailable = Unknown, Unknown, Unknown
		return l
	}
	l.available = max(0, g.Free-all.pending)
	l.laterAvailable = min(l.capacity, g.Free+all.taken+all.unseen)
	if len(f.enclosing) > 0 {
		if share, _ := f.enclosing[0].share(g.UUID); share.Reserved > 0 {
			room := max(0, share.Reserved-g.Held(f.enclosing[0].owns))
			l.capacity = min(l.capacity, share.Reserved)
			l.available = max(0, min(l.available, room-siblings))
			l.laterAvailable = min(l.laterAvailable, room)
		}
	}

	for _, p := range g.Processes {
		if !p.Resident && !slices.ContainsFunc(f.enclosing, func(c Claim) bool { return c.owns(p) }) {
			l.occupied = true
			l.laterOccupied = l.laterOccupied || !slices.Contains(all.leaving, p.PID) && all.unseen == 0
		}
	}
	l.laterOccupied = l.laterOccupied || all.stays
	if !g.Unified {
		unowned := g.Used - g.Held(func(Process) bool { return true })
		l.crowded = unowned > g.Overhead
		// Running jobs leave a little unlisted memory, which goes with them.
		l.laterCrowded = unowned-all.unseen > g.Overhead*int64(1+l.claims)
	}
	return l
}

func (f family) loads(s Snapshot) []load {
	loads := make([]load, len(s.GPUs))
	for i, g := range s.GPUs {
		loads[i] = f.load(g)
	}
	return loads
}
