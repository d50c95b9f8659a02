package doctor

import (
	"errors"
	"os"
	"os/exec"

	"github.com/gpurun/gpurun/internal/container"
	"github.com/gpurun/gpurun/placement"
)

// checkContainers has nothing to say of an engine that is not installed. It connects to none.
func checkContainers(gpus []placement.GPU) (findings []Finding) {
	const subject = "containers"
	uuids := placement.UUIDs(gpus)
	for _, name := range []string{"docker", "podman"} {
		path, err := exec.LookPath(name)
		if err != nil || len(uuids) == 0 {
			continue
		}
		lack, lacks := errors.AsType[container.Refusal](container.NewEngine(path, os.Environ()).CheckToolkit(uuids))
		if lacks {
			findings = append(findings, warn(subject, name+" cannot give a container its GPUs: "+lack.Error(), lack.Hint))
		} else {
			findings = append(findings, ok(subject, name+" has what it needs to give a container its GPUs; none was started"))
		}
	}
	return findings
}
