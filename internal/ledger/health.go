package ledger

import (
	"encoding/json"
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/health"
)

// A user has up to three reports on a GPU. Beyond these counts and bytes, none is read.
const maxReportsEach, maxReports, maxReport = 128, 1024, 512

// readReport takes the user from the file, and not from what is written in it.
func (s *scan) readReport(name, key string) {
	if len(s.Health) >= maxReports {
		return
	}
	f, err := s.dir.openRegular(name)
	if err != nil {
		return
	}
	defer f.close()
	r := health.Report{User: int(f.Uid), Key: key}
	hasTooMany := len(s.Health.Where(func(other health.Report) bool { return other.User == r.User })) >= maxReportsEach
	if hasTooMany || othersMayWrite(f.Stat_t) || json.Unmarshal(s.content(f, maxReport), &r) != nil {
		return
	}
	if r.Valid(time.Now()) {
		s.Health = append(s.Health, r)
	}
}

// ReadHealth is Read for the Health alone.
func (l *Ledger) ReadHealth() (health.Reports, error) {
	isReport := func(name string) bool {
		prefix, _ := splitName(name)
		return prefix == healthPrefix
	}
	state, _, err := scanDir(resolve(l.Path), isReport, nil)
	if errors.Is(err, unix.ENOENT) {
		return nil, nil
	}
	return state.Health, l.unusable(err)
}

// ChangeHealth adds before it removes, so that a mark which is replaced never lapses.
func (l *Ledger) ChangeHealth(c health.Change) error {
	if len(c.Add)+len(c.Remove) == 0 {
		return nil
	}
	return l.write(func(d dir) error {
		for _, r := range c.Add {
			content, err := json.Marshal(r)
			if err != nil {
				return err
			}
			if err := d.create(healthPrefix+newKey(), content, recordMode); err != nil {
				return err
			}
		}
		for _, r := range c.Remove {
			if err := unix.Unlinkat(d.fd, healthPrefix+r.Key, 0); err != nil && !errors.Is(err, unix.ENOENT) {
				return err
			}
		}
		return nil
	})
}
