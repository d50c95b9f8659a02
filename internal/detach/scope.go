package detach

import (
	"fmt"
	"os"
	"os/exec"
	"slices"

	"github.com/gpurun/gpurun/internal/systemd"
	"github.com/gpurun/gpurun/internal/ui"
)

// shelter has the second process start in a systemd scope of its own, where that helps.
// systemd-run executes it, so its PID, descriptors and ignored signals stay.
func shelter(cmd *exec.Cmd, log *ui.Log) {
	prefix := systemd.Shelter(cmd.Env, log)
	if prefix == nil {
		return
	}
	cmd.Path, cmd.Args = prefix[0], slices.Concat(prefix, []string{ownProgram()}, cmd.Args[1:])
}

// ownProgram returns a path by which another process can run this very program. An
// upgrade may have replaced the file.
func ownProgram() string {
	link := fmt.Sprintf("/proc/%d/exe", os.Getpid())
	path, _ := os.Executable()
	running, _ := os.Stat(link)
	installed, _ := os.Stat(path)
	if os.SameFile(running, installed) {
		return path
	}
	return link
}
