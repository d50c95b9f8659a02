package doctor

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/machine"
)

func checkState() []Finding {
	book := ledger.Ledger{Path: ledger.DefaultPath()}
	checkErr := book.Check()
	state, readErr := book.Read()
	dir, pathErr := realPath(book.Path)
	if err := cmp.Or(checkErr, readErr, pathErr); err != nil {
		unusable := warn("state", err.Error(), "jobs run unreserved, and --exclusive fails; set GPURUN_STATE_DIR")
		return append([]Finding{unusable}, checkLeftovers(state)...)
	}

	findings := []Finding{checkSharing(dir, state)}
	if ledger.PassedOver() {
		findings = append(findings, warn("state", "/run/gpurun is closed to other users, so jobs in containers that mount it are not seen", "sudo chmod 1777 /run/gpurun"))
	}
	if state.Skipped > 0 {
		findings = append(findings, warn("state", fmt.Sprintf("%s has %d live records that this release cannot read", dir, state.Skipped), "upgrade gpurun"))
	}
	return append(findings, checkLeftovers(state)...)
}

func realPath(path string) (string, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(absolute)
}

// checkSharing says whose jobs see the caller's claims.
func checkSharing(dir string, state ledger.State) Finding {
	const remedy = "jobs outside cannot see these claims, nor these jobs theirs; mount the host's /run/gpurun here, or make it"
	counts := fmt.Sprintf("%d running, %d queued", len(state.Jobs), len(state.Queue))
	chosen := os.Getenv("GPURUN_STATE_DIR") != ""
	visibility := visibilityOf(dir)
	closed := closedPart(dir)
	switch {
	case visibility == private:
		return warn("state", "claims are not shared: "+dir+" is on a private mount of this service, job or container", remedy)
	case visibility == containerOnly && !chosen:
		return warn("state", "claims are not shared beyond this container: "+dir+" is its own", remedy)
	case closed == dir:
		return warn("state", dir+" is closed to some users", "their jobs cannot share claims with yours; chmod 1777 it")
	case closed != "":
		return warn("state", dir+" is closed to some users, since "+closed+" is", "their jobs cannot share claims with yours; choose another GPURUN_STATE_DIR")
	case visibility == containerOnly:
		return ok("state", dir+" is this container's own, so claims are not shared beyond it: "+counts)
	case visibility == unknown:
		return ok("state", dir+" is usable, but whether jobs elsewhere on the host see it cannot be told from here: "+counts)
	case chosen:
		return ok("state", dir+" is shared by all users who have this GPURUN_STATE_DIR: "+counts)
	}
	return ok("state", dir+" is shared by all users: "+counts)
}

// closedPart returns the directory that keeps some users from writing in dir, or "".
func closedPart(dir string) string {
	const everything, search = 0o777, 0o111
	needed := os.FileMode(everything)
	for ; dir != "/"; dir = filepath.Dir(dir) {
		info, err := os.Stat(dir)
		if err != nil || info.Mode()&needed != needed {
			return dir
		}
		needed = search
	}
	return ""
}

func checkLeftovers(state ledger.State) []Finding {
	return lists.Map(machine.LeftoverWarnings(state), func(w machine.Warning) Finding { return warn(w.Kind, w.Text, w.Hint) })
}

func checkHistory(ctx context.Context) Finding {
	store, err := history.Default()
	if err == nil {
		err = store.Check(ctx)
	}
	if err != nil {
		return warn("history", "runs are not recorded: "+err.Error(), "--min-free auto takes an idle GPU each time")
	}
	return ok("history", "runs are recorded in "+store.Dir)
}
