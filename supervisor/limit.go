package supervisor

import (
	"time"

	"github.com/gpurun/gpurun/internal/sys/sig"
)

// SetTimeLimit replaces [Command.TimeLimit], which still counts from the job's start. The
// event LimitSet says that it holds. That does not come if the job is already ending.
func (j *Job) SetTimeLimit(limit time.Duration) {
	j.mu.Lock()
	j.requests.orders = append(j.requests.orders, order{Action: actSetLimit, Limit: max(0, limit)})
	j.mu.Unlock()
	sig.Wake()
}

func (t *tree) setLimit(limit time.Duration) {
	t.limitAt = time.Time{}
	if limit > 0 {
		t.limitAt = t.began.Add(limit)
	}
}

func (t *tree) replaceLimit(limit time.Duration) {
	if !t.grace.begun() {
		t.setLimit(limit)
		t.tell(news{Event: &Event{Kind: LimitSet, TimeLimit: limit}})
	}
}
