package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/report/history"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

// homePatience bounds each wait for the history. A home directory on a dead NFS
// server must not hold up a job.
const homePatience = 3 * time.Second

// past is a job's view of the history.
type past struct {
	command []string
	ready   chan struct{} // closed once the rest is set
	store   history.Store
	dir     string
	key     history.Key
	err     error
}

func openPast(command []string) *past {
	p := &past{command: command, ready: make(chan struct{})}
	go func() {
		if p.store, p.err = history.Default(); p.err != nil {
			close(p.ready)
			return
		}
		p.dir, _ = os.Getwd()
		p.key = history.KeyOf(p.dir, command)
		close(p.ready)
		p.store.Prune()
	}()
	return p
}

// use runs f on the history, unless that is off or too slow.
func use[T any](p *past, f func() (T, error)) (result T, err error) {
	type outcome struct {
		result T
		err    error
	}
	done := make(chan outcome, 1)
	go func() {
		var o outcome
		if <-p.ready; p.err == nil {
			o.result, o.err = f()
		} else {
			o.err = p.err
		}
		done <- o
	}()
	select {
	case o := <-done:
		return o.result, o.err
	case <-time.After(homePatience):
		return result, errors.New("its file system does not answer")
	}
}

func (p *past) add(r report, began time.Time, exitCode int) {
	_, err := use(p, func() (struct{}, error) {
		host, _ := os.Hostname()
		return struct{}{}, p.store.Add(history.Run{
			ID: r.ID, Started: began, Host: host, Dir: p.dir, Command: p.command,
			GPUs: r.GPUs, Seconds: *r.Seconds, ExitCode: exitCode, Memory: r.Memory,
		}, p.key)
	})
	if err != nil && !errors.Is(err, history.ErrOff) {
		log.Debug("history", "this run is not in the history: "+err.Error())
	}
}

// learnSize turns --min-free auto into a size, or else into --exclusive.
func (r *run) learnSize(t target) {
	if !r.learn {
		return
	}
	r.learn = false
	lesson, err := use(r.past, func() (history.Lesson, error) {
		if lesson, ok := r.past.store.Learn(r.past.key); ok {
			return lesson, nil
		}
		return history.Lesson{}, errors.New("no earlier run shows this command's size")
	})
	roomy := func(g placement.GPU) bool { return g.Free+g.Used-g.Overhead >= lesson.Need }
	switch {
	case err != nil:
		r.exclusive = true
		log.Info("auto", fmt.Sprintf("%v; taking an idle GPU", err))
	case !slices.ContainsFunc(t.gpus, roomy):
		r.exclusive = true
		log.Info("auto", fmt.Sprintf("an earlier run peaked at %s, which leaves no room to share; taking an idle GPU", text.Bytes(lesson.Peak)))
	default:
		r.size, r.sized = placement.Size{Bytes: lesson.Need}, true
		whose := map[bool]string{true: "this command", false: "this script, with other arguments,"}[lesson.Exact]
		log.Info("auto", fmt.Sprintf("reserving %s, since %s has peaked at %s", r.size, whose, text.Bytes(lesson.Peak)))
	}
}
