// Command gpurun runs a job on the freest GPU, ends its whole process tree, and
// verifies that its memory came back.
package main

import (
	"os"

	"github.com/gpurun/gpurun/internal/cli"
	"github.com/gpurun/gpurun/internal/container"
	"github.com/gpurun/gpurun/internal/driver"
	"github.com/gpurun/gpurun/internal/notify"
	_ "github.com/gpurun/gpurun/internal/sys/headstart"
	"github.com/gpurun/gpurun/internal/sys/spawn"
	"github.com/gpurun/gpurun/supervisor"
)

// Set by the linker.
var version, commit = "devel", ""

func main() {
	if driver.RunProbe() || supervisor.RunKeeper() || notify.RunNotifier() || container.RunMinder() {
		return
	}
	status := cli.Run(cli.Build{Version: version, Commit: commit}, os.Args[1:])
	spawn.DropEarlyProbe()
	supervisor.Exit(status)
}
