package ui_test

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
)

type fruit struct{ name, price, note string }

var fruits = ui.Table[fruit]{
	Empty: "-",
	Columns: []ui.Column[fruit]{
		{Heading: "NAME", Cell: func(f fruit) string { return f.name }, Most: 8},
		{Heading: "UNUSED", Cell: func(fruit) string { return "" }},
		{Heading: "PRICE", Cell: func(f fruit) string { return f.price }, Right: true, Style: func(fruit) ui.Style { return ui.Green }},
		{Most: 4, Fill: func(f fruit, width int) []ui.Span {
			return []ui.Span{{Text: strings.Repeat("#", min(width, len(f.price))), Style: ui.Blue}}
		}},
		{Heading: "NOTE", Cell: func(f fruit) string { return f.note }},
	},
}

func TestTable(t *testing.T) {
	rows := []fruit{{"pomegranate", "120", "red\x1b"}, {"梨", "7", ""}}
	for width, want := range map[int]string{
		0:  "NAME        PRICE      NOTE\npomegranate   120 ###  red\\x1b\n梨              7 #    -\n",
		40: "NAME     PRICE      NOTE\npomeg...   120 ###  red\\x1b\n梨           7 #    -\n",
		25: "NAME     PRICE    NOTE\npomeg...   120 ## red\\x1b\n梨           7 #  -\n",
		20: "NAME     PRICE NOTE\npomeg...   120 re...\n梨           7 -\n",
	} {
		if got := fruits.Draw(ui.Screen{Width: width}, rows); got != want {
			t.Errorf("at %d columns:\n%swant\n%s", width, got, want)
		}
	}
	if got := fruits.Draw(ui.Screen{}, nil); got != "" {
		t.Errorf("no rows give %q", got)
	}
}

func TestAnyTableIsSafeAndFitsAndColourChangesNoText(t *testing.T) {
	colours := regexp.MustCompile(`\x1b\[[0-9;]+m`)
	anyFruit := rapid.Custom(func(t *rapid.T) fruit {
		return fruit{rapid.String().Draw(t, "name"), rapid.String().Draw(t, "price"), rapid.String().Draw(t, "note")}
	})
	rapid.Check(t, func(t *rapid.T) {
		rows := rapid.SliceOfN(anyFruit, 1, 5).Draw(t, "rows")
		width := rapid.IntRange(1, 100).Draw(t, "width")
		coloured := fruits.Lines(ui.Screen{Width: width, Colour: true}, rows)
		for i, line := range fruits.Lines(ui.Screen{Width: width}, rows) {
			if got := colours.ReplaceAllString(coloured[i], ""); got != line {
				t.Fatalf("%q in colour is %q", line, got)
			}
			line = strings.TrimSuffix(line, "\n")
			if text.Safe(line) != line || text.Width(line) > width {
				t.Fatalf("%q is unsafe or too wide", line)
			}
		}
	})
}
