package compat

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/supervisor"
	"github.com/gpurun/gpurun/test/rig"
)

func TestTheReleasedAPIRemains(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"placement", "supervisor", "cleanup"} {
		for _, change := range breaks(t, name, "./"+name) {
			t.Errorf("%s: %s", name, change)
		}
	}
}

func TestAPIDiffSeesABreak(t *testing.T) {
	t.Parallel()
	got := breaks(t, "cleanup", "./test/compat/testdata/broken")
	for _, want := range []string{"Holders: removed", "Describe: changed from func([]ProcessID) []Holder to func([]int) []Holder"} {
		if !slices.Contains(got, want) {
			t.Errorf("%q is not among %q", want, got)
		}
	}
}

// breaks lists what a user of a released package would miss in the one in dir.
func breaks(t *testing.T, releasedPackage, dir string) (changes []string) {
	t.Helper()
	_, err := exec.LookPath("apidiff")
	if err != nil && os.Getenv("CI") == "" {
		t.Skip("apidiff is not installed; .ci/run names its version")
	}
	summary := "test/compat/testdata/api/" + releasedPackage + ".export"
	for line := range strings.Lines(output(t, []string{"GOFLAGS=-trimpath"}, "apidiff", "-incompatible", summary, dir)) {
		change := strings.TrimSpace(strings.TrimPrefix(line, "- "))
		if !onlyMovesProcessID(change) {
			changes = append(changes, change)
		}
	}
	return changes
}

var typeChange = regexp.MustCompile(`^\S+: changed from (.*) to (.*)$`)

// onlyMovesProcessID excuses the one change that apidiff takes for a break, though
// no program can tell: ProcessID was an alias of an internal type.
func onlyMovesProcessID(change string) bool {
	match := typeChange.FindStringSubmatch(change)
	if match == nil {
		return false
	}
	before := strings.ReplaceAll(match[1], module+"/internal/proc.ID", "ProcessID")
	after := strings.ReplaceAll(match[2], module+"/supervisor/process.ID", "ProcessID")
	return before == after && strings.Contains(before, "ProcessID")
}

// With that excuse apidiff does not look inside ProcessID, so this names all that
// could be reached through it, with its type.
func TestProcessIDKeepsItsFieldsAndMethods(t *testing.T) {
	t.Parallel()
	type methods interface {
		Alive() bool
		Age() time.Duration
		Signal(...syscall.Signal) error
	}
	type statMethods interface {
		methods
		Dead() bool
		Stopped() bool
	}
	self := rig.Identify(os.Getpid())
	ids := map[supervisor.ProcessID]methods{{PID: self.PID, Start: self.Start}: cleanup.ProcessID(struct {
		PID   int    `json:"pid"`
		Start uint64 `json:"start"`
	}(self))}
	s, ok := self.Stat()
	if !ok || !ids[s.ID].Alive() || statMethods(s).Dead() {
		t.Errorf("%+v does not describe this process", s)
	}
	got := fmt.Sprintf("%T %T %T %T %T %T %T", s.Name, s.State, s.Parent, s.Group, s.Session, s.Threads, s.Ignored)
	if want := "string uint8 int int int int uint64"; got != want {
		t.Errorf("the fields are %s, want %s", got, want)
	}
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
