package usage

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/policy"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/slowfs"
)

const (
	// SystemDir is made by the packages.
	SystemDir = "/var/lib/gpurun"
	// variable names a directory in place of SystemDir.
	variable = "GPURUN_USAGE_DIR"

	// The state directory's readers pass over names with this prefix.
	filePrefix = "usage."
	// A log has the ended runs of one user in one month.
	logSuffix = ".log"
	// A run's own file has the same run again and again, as it goes on.
	ownSuffix = ".run"

	fileMode = 0o644
	dirMode  = 0o1777
)

// A Dir is where the records are.
type Dir struct {
	Path string
	// Temporary means that it is the state directory, which a reboot empties.
	Temporary bool
}

// Locate returns the directory that the policy and the machine call for.
func Locate(ctx context.Context) Dir {
	if path := policy.UsageDir(ctx); path != "" {
		return Dir{Path: filepath.Clean(path)}
	}
	if path := os.Getenv(variable); path != "" {
		return Dir{Path: filepath.Clean(path)}
	}
	if info, err := os.Stat(SystemDir); err == nil && info.IsDir() {
		return Dir{Path: SystemDir}
	}
	return Dir{Path: ledger.DefaultPath(), Temporary: true}
}

// logName has the boot's ID in it, because appending is atomic only within one
// kernel, and hosts may share the directory over NFS.
func logName(end time.Time) string {
	boot, _, _ := strings.Cut(proc.Here().Boot, "-")
	return fileName(end, toWord(boot), logSuffix)
}

// ownName is random, so that nobody can take it first.
func ownName(start time.Time) string {
	return fileName(start, strings.ToLower(rand.Text()[:12]), ownSuffix)
}

func fileName(at time.Time, key, suffix string) string {
	return fmt.Sprintf("%s%s.%d.%s%s", filePrefix, at.UTC().Format("2006-01"), os.Geteuid(), key, suffix)
}

// toOpen returns the path to open with O_NOFOLLOW. Anyone can plant a link in /tmp.
// Elsewhere a link is the administrator's, and the dot has it followed.
func (d Dir) toOpen() string {
	if filepath.Dir(d.Path) == "/tmp" {
		return d.Path
	}
	return d.Path + "/."
}

// A change adds a line to one of the caller's files.
type change struct {
	name string
	line []byte
	// sync has the line on the disk before anything is removed.
	sync bool
	// obsolete, if not empty, is a file to remove afterwards.
	obsolete string
}

// apply may block for good.
func (d Dir) apply(c change) error {
	path := d.toOpen()
	var steps []slowfs.Step
	// The ledger makes its own directory.
	if !d.Temporary {
		steps = append(steps, slowfs.Mkdir(d.Path, dirMode))
	}
	steps = append(steps, slowfs.Append(path+"/"+c.name, c.line, fileMode))
	if c.sync {
		steps = append(steps, slowfs.Sync(path+"/"+c.name))
	}
	if c.obsolete != "" {
		steps = append(steps, slowfs.Tidy(path+"/"+c.obsolete))
	}
	return slowfs.Write(steps...)
}

// Check reports whether the caller's jobs can be recorded.
func (d Dir) Check(ctx context.Context) error {
	return slowfs.Do(ctx, patience, func() error {
		name := ownName(time.Now())
		return d.apply(change{name: name, line: []byte("\n"), obsolete: name})
	})
}
