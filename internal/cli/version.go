package cli

import (
	"cmp"
	"fmt"
	"runtime/debug"
)

// A Build names the release.
type Build struct{ Version, Commit string }

// String is what --version prints.
func (b Build) String() string {
	return fmt.Sprintf("gpurun %s (commit %s)", b.Version, cmp.Or(b.Commit, recordedCommit()))
}

// recordedCommit serves a plain `go build`, which sets no linker flag.
func recordedCommit() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "unknown"
	}
	for _, setting := range info.Settings {
		if setting.Key == "vcs.revision" {
			return fmt.Sprintf("%.12s", setting.Value)
		}
	}
	return "unknown"
}
