package ledger

import (
	"encoding/json"
	"fmt"
	"testing"
)

// Whatever parses must be within the limits that the scheduler counts on.
func FuzzRecord(f *testing.F) {
	f.Add(`{"version":1,"id":"a","gpus":[{"uuid":"GPU-a","reserved_bytes":1073741824}]}`)
	f.Add(`{"version":1,"id":"a","within":"a","want":{"among":["GPU-a","GPU-a"],"count":2,"need":{"Fraction":0.5},"reserve":true}}`)
	f.Add(`{"version":1,"id":"a","gpus":[{"reserved_bytes":-1}]}`)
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
		if again, ok := parseRecord(r.encode()); !ok || again.ID != r.ID || r.Want.Count > maxGPUs || r.Ending < 0 {
			t.Fatalf("%+v reads back as %+v", r, again)
		}
	})
}
