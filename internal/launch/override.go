package launch

import (
	"path/filepath"
	"strings"

	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// overrideWarnings spots `gpurun env CUDA_VISIBLE_DEVICES=3 ...`, behind any wrappers.
func overrideWarnings(command []string) []machine.Warning {
	devices, found := overriddenDevices(command)
	if !found {
		return nil
	}
	return []machine.Warning{{
		Kind: "devices",
		Text: "the command sets CUDA_VISIBLE_DEVICES itself, so it may not run on what gpurun chose",
		Hint: "to choose the GPUs yourself, write 'gpurun --devices " + devices + " COMMAND'",
	}}
}

func overriddenDevices(command []string) (devices string, found bool) {
	for len(command) > 0 {
		inner, _, isWrapper := unwrap(command)
		// A shell's script comes back behind an env, and is looked at then.
		if isWrapper && text.Among(filepath.Base(command[0]), "env sudo") {
			for _, word := range command[1 : len(command)-len(inner)] {
				devices, sets := strings.CutPrefix(word, "CUDA_VISIBLE_DEVICES=")
				// Anything else hides every GPU, or is a script's own use of our value.
				if sets && isGPUList(devices) {
					return devices, true
				}
			}
		}
		command = inner
	}
	return "", false
}

func isGPUList(s string) bool {
	isNumbers := s != "" && strings.Trim(s, "0123456789,") == ""
	return isNumbers || strings.HasPrefix(s, "GPU-") || strings.HasPrefix(s, "MIG-")
}
