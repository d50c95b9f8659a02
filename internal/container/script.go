package container

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/ui/text"
)

// maxScript is how much of a script is searched.
const maxScript = 64 << 10

// ReadScript returns the start of a script, or "".
func ReadScript(path string) string { return readFile(path, maxScript) }

// EngineIn returns "docker" or "podman" if a line of a script seems to start a container
// with it, and has no gpurun of its own.
func EngineIn(script string) string {
	for line := range strings.Lines(script) {
		code, _, _ := strings.Cut(line, "#")
		words := strings.FieldsFunc(code, func(r rune) bool { return strings.ContainsRune(" \t\r\n;&|()`", r) })
		for i, word := range words {
			program := filepath.Base(word)
			if text.Among(program, "gpurun echo") {
				break
			}
			starts := slices.ContainsFunc(words[i:], func(word string) bool { return text.Among(word, "run compose") })
			if text.Among(program, "docker podman") && starts {
				return program
			}
		}
	}
	return ""
}
