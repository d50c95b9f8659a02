package placement

import (
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/lists"
)

// A Claim is a running job's hold on its GPUs.
type Claim struct {
	ID     string
	Within string // the claim of the job that launched this one, if any
	User   int
	Shares []Share
	// Exclusive keeps every other job off its GPUs.
	Exclusive bool
	// AmongSiblings narrows Exclusive to the jobs with the same Within, where that
	// job has reserved memory.
	AmongSiblings bool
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

	// Since is when the job started.
	Since time.Time
	// EndsBy is when it is sure to have released its GPUs, if that is known.
	EndsBy time.Time
	Loan
	// IdleSince is set for a job that has done no work for so long that it may be
	// ended for a waiter.
	IdleSince time.Time
	// Leaving means that it has begun to yield. It goes before any other job is asked.
	Leaving bool
}

// A Share is the part of a claim on one GPU.
type Share struct {
	UUID     string
	Reserved int64 // bytes; 0 if the job declared no size
	// Estimate is memory that should go with the job, though none of its PIDs has it.
	Estimate int64
}

// A Loan is the terms of a borrower. It is zero for an ordinary job.
type Loan struct {
	// Preemptible marks a borrower, which yields to ordinary jobs.
	Preemptible bool `json:"borrower,omitempty"`
	// Restarts is how often it has yielded, and Borrowed how long it had run by then.
	Restarts int           `json:"restarts,omitempty"`
	Borrowed time.Duration `json:"borrowed_ns,omitempty"`
}

// share returns the claim's part on the GPUs with these UUIDs, which have one
// memory between them.
func (c Claim) share(uuids ...string) (Share, bool) {
	return lists.Find(c.Shares, func(s Share) bool { return slices.Contains(uuids, s.UUID) })
}

func (c Claim) owns(p Process) bool { return slices.Contains(c.PIDs, p.PID) }

// maxNesting ends the walk through claims that name each other as their parent.
const maxNesting = 32

// A claimTree arranges claims by which job launched which, as they look from
// inside one of them.
type claimTree struct {
	// ancestors are the viewer's own jobs, its parent first. They stand in
	// nobody's way.
	ancestors []Claim
	// others are the topmost of the rest, and children has those below them.
	others   []Claim
	children map[string][]Claim
}

func newClaimTree(claims []Claim, within string) claimTree {
	claims, byID := indexClaims(claims)
	tree := claimTree{children: map[string][]Claim{}}

	isAncestor := map[string]bool{}
	for id := within; !isAncestor[id]; {
		c, found := byID[id]
		if !found || c.Abandoned {
			break
		}
		isAncestor[id] = true
		tree.ancestors = append(tree.ancestors, c)
		id = c.Within
	}

	for _, c := range claims {
		parent, found := byID[c.Within]
		hasLiveParent := found && !parent.Abandoned && !circular(c, byID)
		switch {
		case isAncestor[c.ID]:
		case hasLiveParent && !isAncestor[parent.ID]:
			tree.children[parent.ID] = append(tree.children[parent.ID], c)
		default:
			tree.others = append(tree.others, c)
		}
	}
	return tree
}

// indexClaims also blanks an ID that is used twice, which could make a claim its
// own descendant.
func indexClaims(claims []Claim) ([]Claim, map[string]Claim) {
	claims = slices.Clone(claims)
	byID := make(map[string]Claim, len(claims))
	for i, c := range claims {
		_, taken := byID[c.ID]
		if taken || c.ID == "" {
			claims[i].ID = ""
			continue
		}
		byID[c.ID] = c
	}
	return claims, byID
}

func circular(c Claim, byID map[string]Claim) bool {
	for range maxNesting {
		parent, found := byID[c.Within]
		if !found {
			return false
		}
		c = parent
	}
	return true
}

// isSibling reports whether c was launched by the viewer's parent.
func (t claimTree) isSibling(c Claim) bool {
	return len(t.ancestors) > 0 && c.Within == t.ancestors[0].ID
}

// ancestorsOwn reports whether p belongs to one of the viewer's own jobs.
func (t claimTree) ancestorsOwn(p Process) bool {
	return slices.ContainsFunc(t.ancestors, func(c Claim) bool { return c.owns(p) })
}
