package launch

import (
	"strings"
	"testing"
	"time"

	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/placement"
)

func TestDefaultVariables(t *testing.T) {
	const onDemand = "TF_FORCE_GPU_ALLOW_GROWTH=true XLA_PYTHON_CLIENT_PREALLOCATE=false"
	size := &placement.Size{Bytes: 6 << 30}
	for name, c := range map[string]struct {
		ask    func(*Request)
		beside bool
		want   string
	}{
		"plain":                {func(*Request) {}, false, ""},
		"detached":             {func(r *Request) { r.Detach = true }, false, "PYTHONUNBUFFERED=1 PET_SIGNALS_TO_HANDLE=SIGTERM,SIGINT,SIGQUIT"},
		"torchrun's own grace": {func(r *Request) { r.Grace = 30 * time.Second }, false, ""},
		"a longer grace":       {func(r *Request) { r.Grace = 90500 * time.Millisecond }, false, "TORCH_ELASTIC_SHUTDOWN_TIMEOUT=91"},
		"a borrower":           {func(r *Request) { r.Preemptible = true }, false, "TORCH_ELASTIC_SHUTDOWN_TIMEOUT=120"},
		"one with --grace":     {func(r *Request) { r.Preemptible, r.GraceGiven = true, true }, false, ""},
		"sized":                {func(r *Request) { r.Size = size }, false, onDemand},
		"sized and exclusive":  {func(r *Request) { r.Size, r.Exclusive = size, true }, false, ""},
		"beside a reservation": {func(*Request) {}, true, onDemand},
		"opted out":            {func(r *Request) { r.Size, r.Prealloc = size, true }, true, ""},
		"opted in":             {func(r *Request) { r.Exclusive, r.NoPrealloc = true, true }, false, onDemand},
	} {
		var r Request
		c.ask(&r)
		grant := machine.Grant{Limits: machine.Limits{YieldGrace: machine.Limit{Value: 2 * time.Minute}}}
		if got := strings.Join(defaultVariables(r, grant, c.beside), " "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestTheUsersValueStaysEvenIfEmpty(t *testing.T) {
	got := withDefaults([]string{"A=", "BB=own"}, []string{"A=1", "B=2"})
	if strings.Join(got, " ") != "A= BB=own B=2" {
		t.Error(got)
	}
}
