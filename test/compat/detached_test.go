package compat

import (
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/test/rig"
)

var (
	someDay     = regexp.MustCompile(`\d{4}-\d\d-\d\dT`)
	someFileDay = regexp.MustCompile(`/\d{8}T`)
	encodedPath = regexp.MustCompile(`("(?:environment|directory|output)":")([\w+/]+=*)"`)
)

// withStoredJobs gives a machine the jobs that cb71a23 stored, as if that had been
// yesterday, on this host and in this directory. It returns the runs.
func withStoredJobs(t *testing.T, edit func(liveRecord string) string) (m *rig.Machine, runs []string) {
	m = machine(t)
	m.Set("gpu Card total=24G count=2")
	rig.Must(t, os.Symlink(rig.Bin, m.Path("bin")))
	host, _ := os.Hostname()
	here := strings.NewReplacer("/tmp/example", m.Dir, `"server"`, `"`+host+`"`).Replace
	yesterday := time.Now().UTC().AddDate(0, 0, -1)
	encodedHere := func(field string) string {
		parts := encodedPath.FindStringSubmatch(field)
		plain, _ := base64.StdEncoding.DecodeString(parts[2])
		return parts[1] + base64.StdEncoding.EncodeToString([]byte(here(string(plain)))) + `"`
	}
	stored := os.DirFS("testdata/detached")
	names, _ := fs.Glob(stored, "*/*")
	for _, name := range names {
		written, err := fs.ReadFile(stored, name)
		rig.Must(t, err)
		content := someDay.ReplaceAllString(here(string(written)), yesterday.Format("2006-01-02T"))
		switch filepath.Dir(name) {
		case "history":
			runs = append(runs, content)
		case "detached":
			content = encodedPath.ReplaceAllStringFunc(content, encodedHere)
		case "live":
			content = edit(content)
		}
		path := m.Path("home/.local/state/gpurun/" + someFileDay.ReplaceAllString(name, yesterday.Format("/20060102T")))
		rig.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		rig.Must(t, os.WriteFile(path, []byte(content), 0o600))
	}
	return m, runs
}

func TestReleasedJobsOpenWholeAndAreRequeued(t *testing.T) {
	m, runs := withStoredJobs(t, func(record string) string { return record })
	for _, run := range runs {
		id := rig.Decode[rig.Job](t, run).ID
		keepsValues(t, `{"schema":1,"runs":[`+run+`]}`, m.Run("gpurun history --json "+id).Exits(0).Stdout)
	}
	m.Run("gpurun logs done").Exits(0).Prints("^finished$")
	m.Run("gpurun await train").Exits(75)
	m.Run("gpurun await running").Exits(125).Says("was lost")

	m.Write("mended", "")
	m.Write("end", "")
	m.With("TOKEN=other", "GPURUN_MIN_FREE=99G").Run("gpurun requeue --failed").Exits(0).Prints(`\A(\w{8}\n){3}\z`)
	m.Write("go", "")
	m.Run("gpurun await prep train running").Exits(0)
	m.Run("gpurun history train").Prints("^borrowed ").Prints("^after ").Prints("3 GiB reserved")
	if got := m.Read("prep.out"); !strings.Contains(got, "\ncaf\xe9 1 0027\n") || !m.Exists("trained") {
		t.Errorf("the follower has not run, or its prerequisite wrote %q", got)
	}
}

func TestAReleasedJobWhoseGpurunLivesIsLive(t *testing.T) {
	self := rig.Identify(os.Getpid())
	m, _ := withStoredJobs(t, func(record string) string {
		scope := fmt.Sprintf(`"scope":{"boot":%q,"pid_namespace":%d},"launcher":{"pid":%d,"start":%d}`, proc.Here().Boot, proc.Here().Namespace, self.PID, self.Start)
		return regexp.MustCompile(`"scope":{.*?},"launcher":{.*?}`).ReplaceAllString(record, scope)
	})
	m.Run("gpurun history running").Prints("^result +running")
	m.Run("gpurun requeue running").Exits(125).Says("has not ended")
}
