package ui

import (
	"encoding/json"
	"fmt"
	"unicode"
)

// JSON encodes v, ending in a newline, with nothing in it that a terminal would
// act on: encoding/json leaves DEL, the C1 controls and direction marks as they are.
func JSON[T any](v T, indent bool) []byte {
	raw, err := json.Marshal(v)
	if indent {
		raw, err = json.MarshalIndent(v, "", "  ")
	}
	if err != nil {
		panic(err) // gpurun's own types all encode
	}
	safe := make([]byte, 0, len(raw)+1)
	for _, r := range string(raw) {
		acts := unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)
		if acts && r >= 0x7f {
			safe = fmt.Appendf(safe, `\u%04x`, r)
		} else {
			safe = append(safe, string(r)...)
		}
	}
	return append(safe, '\n')
}
