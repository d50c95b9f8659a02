package text

import (
	"strings"
	"testing"
)

func TestLastLine(t *testing.T) {
	for output, want := range map[string]string{
		"":                                   "",
		"\n \n":                              "",
		"a\nb\n\n":                           "b",
		"a\r\nb\r\n":                         "b",
		"a\n 10%\r 20%\r":                    "20%",
		"\x1b[31mred\x1b[0m\n\x1b[0m\x1b[K":  "red",
		"\x1b]0;title\aloss 0.1":             "loss 0.1",
		"bad \xff":                           "bad \ufffd",
		"a\n" + strings.Repeat("é", 100_000): strings.Repeat("é", maxLastLine) + "...",
	} {
		if got := LastLine(output); got != want {
			t.Errorf("%.40q gives %q, want %q", output, got, want)
		}
	}
}

func TestTextStaysTextInASpreadsheet(t *testing.T) {
	for name, want := range map[string]string{
		"ana": "ana", "=1+1": "'=1+1", "@x": "'@x", "  =x": "'  =x", "-2": "'-2", "+x": "'+x", "0:1": "'0:1", "\t=x": `\t=x`, "a;=1": `a\x3b=1`, "7": "7",
	} {
		if got := Cell(name); got != want {
			t.Errorf("%q becomes %q, want %q", name, got, want)
		}
	}
}
