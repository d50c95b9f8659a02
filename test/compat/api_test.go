package compat

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

// The examples that were released are the promise: they build, and print what they did.
func TestTheReleasedExamplesStillWork(t *testing.T) {
	t.Parallel()
	dir := asAnotherModule(t, "test/compat/testdata/examples")
	output(t, nil, "go", "-C", dir, "test", "-trimpath", "-vet=off", "./...")
}

// asAnotherModule copies a folder of the repository into a module of its own, which
// Go keeps out of internal, and returns its path.
func asAnotherModule(t *testing.T, folder string) string {
	dir := t.TempDir()
	rig.Must(t, os.CopyFS(dir, os.DirFS(filepath.Join(rig.Root, folder))))
	for _, name := range []string{"go.mod", "go.sum"} {
		content, err := os.ReadFile(filepath.Join(rig.Root, name))
		rig.Must(t, err)
		rig.Must(t, os.WriteFile(filepath.Join(dir, name), content, 0o644))
	}
	replacement := fmt.Sprintf("-replace=%s=%s", module, rig.Root)
	output(t, nil, "go", "-C", dir, "mod", "edit", "-module=example.com/user", "-require="+module+"@v0.0.0", replacement)
	return dir
}

func TestThePurePackagesBuildWithoutCgo(t *testing.T) {
	t.Parallel()
	output(t, []string{"CGO_ENABLED=0"}, "go", "build", "-trimpath", "./placement", "./cleanup", "./supervisor/process")
}

// importer reports on its children: those that it has, and those that were reaped.
const importer = `
func main() {
	_, err := syscall.Wait4(-1, nil, syscall.WNOHANG|syscall.WALL, nil)
	var reaped syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_CHILDREN, &reaped)
	fmt.Print(err, ", ", reaped.Minflt)
}
`

func TestImportingStartsNoProcess(t *testing.T) {
	t.Parallel()
	source := "package main\nimport \"fmt\"\nimport \"syscall\"\n"
	for _, path := range publicPackages(t) {
		source += fmt.Sprintf("import _ %q\n", path)
	}
	program := filepath.Join(t.TempDir(), "importer")
	rig.Must(t, os.WriteFile(program+".go", []byte(source+importer), 0o644))
	output(t, nil, "go", "build", "-trimpath", "-ldflags=-s -w", "-o", program, program+".go")
	// With arguments like these, gpurun itself starts its probe before main.
	if got := output(t, nil, program, "python", "train.py"); got != "no child processes, 0" {
		t.Errorf("a process was started: %s", got)
	}
}

func publicPackages(t *testing.T) []string {
	private := regexp.MustCompile(`^` + regexp.QuoteMeta(module) + `/(cmd|examples|test)/|/internal/`)
	all := strings.Fields(output(t, nil, "go", "list", "./..."))
	public := slices.DeleteFunc(all, private.MatchString)
	if !slices.Contains(public, module+"/supervisor") {
		t.Fatalf("supervisor is not among %q", public)
	}
	return public
}
