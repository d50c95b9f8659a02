package text

import (
	"regexp"
	"strings"
	"sync"
)

// maxLastLine is in characters.
const maxLastLine = 300

// controls are the sequences that colour text, move the cursor or set a window's title.
var controls = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\a\x1b]*(\a|\x1b\\))`)
})

// LastLine returns the start of the last line of some output that is not blank, without
// its colours. A progress bar's carriage return begins a line too.
func LastLine(output string) string {
	for output != "" {
		at := strings.LastIndexAny(output, "\r\n")
		line := output[at+1:]
		output = output[:max(0, at)]
		if strings.Contains(line, "\x1b") {
			line = controls().ReplaceAllString(line, "")
		}
		characters := []rune(strings.TrimSpace(line))
		if len(characters) > maxLastLine {
			return string(characters[:maxLastLine]) + "..."
		}
		if len(characters) > 0 {
			return string(characters)
		}
	}
	return ""
}
