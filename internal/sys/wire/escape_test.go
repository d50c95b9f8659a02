package wire

import (
	"encoding/json"
	"testing"
)

func FuzzAnyBytesSurviveJSON(f *testing.F) {
	for _, s := range []string{"", "plain", "\xff\x00\n", "é\xc3", "\ufffd"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, sent string) {
		line, err := json.Marshal(Escape(sent))
		if err != nil {
			t.Fatal(err)
		}
		var received string
		if err := json.Unmarshal(line, &received); err != nil {
			t.Fatal(err)
		}
		if got := Unescape(received); got != sent {
			t.Errorf("sent %q, got %q", sent, got)
		}
	})
}
