package doctor

import (
	"context"

	"github.com/gpurun/gpurun/internal/usage"
)

func checkAccounts(ctx context.Context) Finding {
	dir := usage.Locate(ctx)
	if err := dir.Check(ctx); err != nil {
		return warn("accounts", "use cannot be recorded in "+dir.Path+": "+err.Error(), "'gpurun history --by user' will miss your jobs; it must be a directory with mode 1777 and room")
	}
	if dir.Temporary {
		return ok("accounts", "use is recorded until a reboot; to keep it, make "+usage.SystemDir+" with mode 1777")
	}
	path, err := realPath(dir.Path)
	if err == nil && closedPart(path) == path {
		return warn("accounts", dir.Path+" is closed to some users", "their use is not recorded; chmod 1777 it")
	}
	return ok("accounts", "use is recorded in "+dir.Path)
}
