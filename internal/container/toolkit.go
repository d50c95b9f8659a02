package container

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// cdiSpecs are where both engines look for devices by default.
var cdiSpecs = []string{"/etc/cdi/*", "/var/run/cdi/*"}

// CheckToolkit says why the engine could not give a container those GPUs. It goes by
// this machine's files, and connects to nothing.
func (e Engine) CheckToolkit(uuids []string) error {
	if err := e.checkLocal(); err != nil {
		return err
	}
	return checkToolkit(e.Podman, uuids)
}

// CheckToolkit is the engine's, for the way in which this command asks for its cards.
func (r Run) CheckToolkit(e Engine, uuids []string) error { return checkToolkit(r.usesCDI(e), uuids) }

func checkToolkit(needsCDI bool, uuids []string) error {
	var specs string
	for _, pattern := range cdiSpecs {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			specs += readFile(path, maxFile)
		}
	}
	missing := slices.IndexFunc(uuids, func(uuid string) bool { return !strings.Contains(specs, uuid) })
	switch {
	case len(uuids) == 0:
		return nil
	case needsCDI && missing >= 0:
		return refuse("no CDI specification names "+uuids[missing],
			"install nvidia-container-toolkit 1.15 or later, and run 'sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml'")
	case !needsCDI && !isInstalled("nvidia-container-runtime-hook") && !isInstalled("nvidia-cdi-hook"):
		return refuse("the NVIDIA Container Toolkit is not in PATH", "install nvidia-container-toolkit, and restart Docker")
	}
	return nil
}

func isInstalled(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}
