package launch

import (
	"strings"
	"testing"
	"time"

	"github.com/gpurun/gpurun/internal/ui"
)

func TestAWeekInTheQueueTakesFewLines(t *testing.T) {
	var log strings.Builder
	now := time.Unix(0, 0)
	line := &queueLine{log: &ui.Log{Out: &log}, now: func() time.Time { return now }, id: "a", since: now}
	for place := 7 * 24 * 60; place > 0; place-- {
		line.moved(place, "an idle GPU")
		now = now.Add(time.Minute)
	}
	if lines := strings.Count(log.String(), "\n"); lines <= freeLines || lines > 12 {
		t.Fatalf("it wrote:\n%s", log.String())
	}
}
