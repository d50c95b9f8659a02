package headstart_test

import (
	"os/exec"
	"strings"
	"testing"
)

func TestOnlyMainLinksIt(t *testing.T) {
	const module = "github.com/gpurun/gpurun"
	out, err := exec.Command("go", "list", "-f", "{{.ImportPath}} {{join .Imports ` `}}", module+"/...").Output()
	if err != nil {
		t.Fatal(err)
	}
	var importers []string
	for line := range strings.Lines(string(out)) {
		importer, imports, _ := strings.Cut(line, " ")
		if strings.Contains(imports, module+"/internal/sys/headstart") {
			importers = append(importers, importer)
		}
	}
	if len(importers) != 1 || importers[0] != module+"/cmd/gpurun" {
		t.Errorf("these would start a process by being imported: %v", importers)
	}
}
