package machine

import (
	"errors"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/internal/queue"
	"github.com/gpurun/gpurun/placement"
)

// Other launchers would skip such a record, and book its GPUs again.
func TestARequestThatCannotBeRecordedIsAnError(t *testing.T) {
	m := Open(Config{StateDir: t.TempDir()})
	defer m.Close()
	for _, c := range []struct {
		request Request
		want    string
	}{
		{Request{ID: "Train-1"}, `the ID "Train-1"`},
		{Request{ID: strings.Repeat("a", 33)}, "the ID"},
		{Request{Count: -2}, "the count"},
		{Request{Need: placement.Size{Bytes: -1}}, "the size"},
	} {
		_, err := m.Reserve(t.Context(), c.request)
		if _, ok := errors.AsType[*Error](err); !ok || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

func TestARefusalWrapsThatOfPlacement(t *testing.T) {
	cause := &placement.Refusal{Reason: "no room"}
	err := new(reservation).explain(queue.Decision{}, errors.Join(queue.ErrTimedOut, cause))
	refusal, ok := errors.AsType[*Refusal](err)
	if !ok || !refusal.TimedOut || !errors.Is(err, cause) {
		t.Fatalf("got %#v", err)
	}
}
