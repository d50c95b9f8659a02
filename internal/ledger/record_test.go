package ledger

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/gpurun/gpurun/placement"
)

// Whatever parses must also be safe to schedule.
func FuzzRecord(f *testing.F) {
	f.Add(`{"version":1,"id":"a","gpus":[{"uuid":"GPU-a","reserved_bytes":1073741824}]}`)
	f.Add(`{"version":1,"id":"a","within":"a","want":{"among":["GPU-a","GPU-a"],"count":2,"fraction":0.5,"reserve":true}}`)
	f.Add(`{"version":1,"id":"a","gpus":[{"reserved_bytes":-1}]}`)
	snapshot := placement.Snapshot{GPUs: []placement.GPU{{UUID: "GPU-a", Total: 1 << 34, Free: 1 << 34}}}
	f.Fuzz(func(t *testing.T, content string) {
		// Nor may an unknown field, whatever it holds, spoil a good record.
		unknown, _ := json.Marshal(content)
		good, ok := parseRecord(fmt.Appendf(nil, `{"version":1,"id":"a","later":%s,"gpus":[{"reserved_bytes":7}]}`, unknown))
		if !ok || good.Shares[0].Reserved != 7 {
			t.Fatalf("%+v, %t", good, ok)
		}
		r, ok := parseRecord([]byte(content))
		if !ok {
			return
		}
		s := State{Jobs: []Entry{{Record: r}}}
		if r.Want != nil {
			s = State{Queue: s.Jobs}
		}
		if available := placement.Available(snapshot.GPUs[0], s.Claims(snapshot)); available < 0 || available > 1<<34 || len(s.Places(snapshot)) != len(s.Queue) {
			t.Fatalf("%d available", available)
		}
	})
}
