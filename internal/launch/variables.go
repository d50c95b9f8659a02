package launch

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/placement"
)

// torchrunPatience is how long torchrun lets its workers save, unless it is told otherwise.
const torchrunPatience = 30 * time.Second

// defaultVariables returns, as NAME=value, all that gpurun sets to keep a job's work or a
// neighbour's. The user's own value of any of them comes first.
func defaultVariables(r Request, g machine.Grant, besideReservation bool) (list []string) {
	if r.Detach {
		list = append(list, "PYTHONUNBUFFERED=1")
		// torchrun would catch the SIGHUP that the job ignores, and so its workers would die of one.
		list = append(list, "PET_SIGNALS_TO_HANDLE=SIGTERM,SIGINT,SIGQUIT")
	}
	if toSave := r.longestGrace(g); toSave > torchrunPatience {
		seconds := (toSave-1)/time.Second + 1
		list = append(list, "TORCH_ELASTIC_SHUTDOWN_TIMEOUT="+strconv.FormatInt(int64(seconds), 10))
	}
	if threads := threadsFor(r, g, cores); threads > 0 {
		list = append(list, "OMP_NUM_THREADS="+strconv.Itoa(threads))
	}
	sharesCard := besideReservation || r.sharesBySize()
	growsByDefault := sharesCard && !r.Prealloc
	if r.NoPrealloc || growsByDefault {
		list = append(list, "TF_FORCE_GPU_ALLOW_GROWTH=true", "XLA_PYTHON_CLIENT_PREALLOCATE=false")
	}
	return list
}

func (r Request) sharesBySize() bool {
	return r.Size != nil && *r.Size != placement.Size{} && !r.Exclusive
}

// withDefaults adds those that env has no value for.
func withDefaults(env, defaults []string) []string {
	for _, entry := range defaults {
		name, _, _ := strings.Cut(entry, "=")
		if !slices.ContainsFunc(env, func(own string) bool { return strings.HasPrefix(own, name+"=") }) {
			env = append(env, entry)
		}
	}
	return env
}

// environment is the job's whole environment.
func (l Launcher) environment(r Request, g machine.Grant) []string {
	env := r.withRestarts(g.Environ(os.Environ(), r.naming()))
	return withDefaults(env, defaultVariables(r, g, l.besideReservation(r, g)))
}

// besideReservation reports whether another job has reserved memory on a granted GPU.
func (l Launcher) besideReservation(r Request, g machine.Grant) bool {
	if len(g.GPUs) == 0 || r.WantsIdle() {
		return false
	}
	granted := placement.UUIDs(g.GPUs)
	isBeside := func(s placement.Share) bool { return s.Reserved > 0 && slices.Contains(granted, s.UUID) }
	claims, _ := l.Ledger.Claims(g.Before)
	return slices.ContainsFunc(claims, func(c placement.Claim) bool { return c.ID != g.ID && slices.ContainsFunc(c.Shares, isBeside) })
}
