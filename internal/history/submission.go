package history

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"reflect"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/sys/wire"
)

const (
	// KeepSubmissions is how long after its end a detached job can be run again.
	KeepSubmissions   = 7 * 24 * time.Hour
	submissionVersion = 2
	// maxSubmission is above what the kernel passes to a program, once encoded.
	maxSubmission = 64 << 20
)

// A storedSubmission has its strings escaped, since JSON would spoil one that is not UTF-8.
type storedSubmission struct {
	Version int            `json:"version"`
	Job     job.Submission `json:"job"`
	commandLine
}

// A commandLine is how version 1 stored a job. The words of a list have a NUL between them.
type commandLine struct {
	Args   []byte `json:"arguments,omitzero"`
	Env    []byte `json:"environment,omitzero"`
	Dir    []byte `json:"directory,omitzero"`
	Output []byte `json:"output,omitzero"`
	Umask  int    `json:"umask,omitzero"`
}

// A Parser turns gpurun's arguments and environment into a spec.
type Parser func(args, env []string) (job.Spec, error)

func (s Store) submissionDir() string           { return s.beside("detached") }
func (s Store) submissionPath(id string) string { return filepath.Join(s.submissionDir(), id+suffix) }

// Save stores a detached job whole, in place of any with its ID.
func (s Store) Save(sub job.Submission) error {
	convertStrings(reflect.ValueOf(&sub).Elem(), wire.Escape)
	return save(s, s.submissionPath(sub.ID), storedSubmission{Version: submissionVersion, Job: sub}, true)
}

// Submission returns a stored job. One of version 1 needs parse, and has only its ID and spec.
func (s Store) Submission(id string, parse Parser) (job.Submission, error) {
	stored, err := load[storedSubmission](s.submissionPath(id), maxSubmission)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return job.Submission{}, errors.New("its command and environment have been deleted; they are kept for 7 days after its end")
	case err == nil && stored.Version == 1 && parse != nil:
		spec, err := stored.spec(parse)
		return job.Submission{ID: id, Spec: spec}, err
	case err != nil || stored.Version != submissionVersion || len(stored.Job.Command) == 0:
		return job.Submission{}, fmt.Errorf("%s cannot be read", s.submissionPath(id))
	}
	convertStrings(reflect.ValueOf(&stored.Job).Elem(), wire.Unescape)
	return stored.Job, nil
}

func (c commandLine) spec(parse Parser) (job.Spec, error) {
	env := strings.Split(string(c.Env), "\x00")
	spec, err := parse(strings.Split(string(c.Args), "\x00"), env)
	spec.Caller, spec.Output = job.Caller{Dir: string(c.Dir), Env: env, Umask: c.Umask}, string(c.Output)
	return spec, err
}

// convertStrings reaches every string in structs and slices, so that a new option needs
// nothing here. Slices are copied first: they are the caller's too.
func convertStrings(v reflect.Value, convert func(string) string) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(convert(v.String()))
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				convertStrings(value, convert)
			}
		}
	case reflect.Slice:
		v.Set(reflect.AppendSlice(reflect.Zero(v.Type()), v))
		for i := range v.Len() {
			convertStrings(v.Index(i), convert)
		}
	}
}
