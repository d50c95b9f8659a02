package history

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/job"
)

// The index spares a reader the opening of every run. It is only a cache: a run's file
// never changes, so a line is right for as long as its file is there. The version of
// its format is in its name.

// maxUnindexed is how many runs a reader opens before it writes the index again.
const maxUnindexed = 200

const indexFields = 14

var endStates = []job.State{job.Succeeded, job.Failed, job.Cancelled}

func (s Store) indexPath() string { return s.beside("index-1.csv") }

func (s Store) writeIndex(jobs job.List) {
	var content bytes.Buffer
	content.Grow(200 * len(jobs))
	w := csv.NewWriter(&content)
	micros := func(t time.Time) string { return strconv.FormatInt(t.UnixMicro(), 36) }
	for _, j := range jobs {
		_ = w.Write([]string{
			j.File, j.ID, j.Name, string(j.State), strconv.FormatBool(j.Detached), micros(j.Queued), micros(j.Ended), micros(j.Shown),
			j.Host.Machine, j.Host.Name, strconv.FormatUint(j.Dir, 16), j.RequeueOf, j.Sweep, strconv.FormatUint(uint64(j.Unnoticed), 16),
		})
	}
	w.Flush()
	_ = s.write(publish(s.indexPath(), content.Bytes(), true)...)
}

// readIndex returns as many jobs as it can read.
func (s Store) readIndex() (jobs job.List) {
	f, err := os.Open(s.indexPath())
	if err != nil {
		return nil
	}
	defer f.Close()
	r := csv.NewReader(bufio.NewReaderSize(f, 64<<10))
	r.FieldsPerRecord, r.ReuseRecord = indexFields, true
	for {
		line, err := r.Read()
		if err != nil || !slices.Contains(endStates, job.State(line[3])) {
			return jobs
		}
		jobs = append(jobs, parseLine(line))
	}
}

func parseLine(line []string) *job.Job {
	when := func(field string) time.Time {
		micros, _ := strconv.ParseInt(field, 36, 64)
		return time.UnixMicro(micros)
	}
	key := fileName(line[0]).key()
	return &job.Job{
		File: line[0], ID: line[1], Name: line[2], State: job.State(line[3]), Detached: line[4] == "true",
		Queued: when(line[5]), Ended: when(line[6]), Shown: when(line[7]), Host: job.Host{Machine: line[8], Name: line[9]},
		Dir: number(line[10]), Command: number(key.Command), Script: number(key.Script), RequeueOf: line[11], Sweep: line[12],
		Unnoticed: time.Duration(number(line[13])),
	}
}

// lineUp returns the indexed jobs whose files are among some names, and the other runs'
// names. Sorting a large directory would take as long as reading it.
func lineUp(names []string, indexed job.List) (jobs job.List, unindexed []string) {
	left := make(map[string]bool, len(names))
	for _, name := range names {
		left[name] = true
	}
	jobs = indexed[:0]
	for _, j := range indexed {
		if left[j.File] {
			delete(left, j.File)
			jobs = append(jobs, j)
		}
	}
	for name := range left {
		if strings.HasSuffix(name, suffix) {
			unindexed = append(unindexed, name)
		}
	}
	slices.Sort(unindexed)
	return jobs, unindexed
}

// number reads one in hexadecimal, such as a digest.
func number(digits string) uint64 {
	n, _ := strconv.ParseUint(digits, 16, 64)
	return n
}
