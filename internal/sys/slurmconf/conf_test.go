package slurmconf

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestExpand(t *testing.T) {
	for list, want := range map[string]string{
		"a,n[1-2,05]x[3]":    "[a n1x3 n2x3 n05x3] <nil>",
		"n[08-10],,b":        "[n08 n09 n10 b] <nil>",
		"n[9-1]":             "[] cannot read the range [9-1",
		"n[1":                "[] cannot read the range [1",
		"[0-99999][0-99999]": "[] cannot read the range [0-99999",
	} {
		if got := fmt.Sprintln(Expand(list)); got != want+"\n" {
			t.Errorf("%s: got %s", list, got)
		}
	}
}

// A list is bounded, and its names written out in full expand to themselves.
func FuzzExpand(f *testing.F) {
	for _, seed := range []string{"a,n[1-2,05]x[3]", "n[9-1]", "[0-99999][0-99999]", "plain,list"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, list string) {
		names, err := Expand(list)
		if len(names) > maxNames+len(list) {
			t.Fatalf("%d names", len(names))
		}
		plain := strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
		if !strings.Contains(list, "[") && !slices.Equal(names, plain) {
			t.Fatalf("got %q, %v", names, err)
		}
		if again, _ := Expand(strings.Join(names, ",")); !slices.Equal(again, names) {
			t.Fatalf("%q became %q", names, again)
		}
	})
}

// No line, however odd, changes how the lines around it are read.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{"A = b \\\nC=\"d\" # e", "Include x", "==", "\\"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		const known = "NodeName = n[1-2] \\\r\n File=\"/dev/x\" # Type=t\n"
		want := Line{"nodename": "n[1-2]", "file": "/dev/x"}
		file, err := parse(known+text+"\n\n"+known, func(string) (File, error) { return nil, nil })
		if err != nil || len(file) < 2 || !reflect.DeepEqual(File{file[0], file[len(file)-1]}, File{want, want}) {
			t.Fatalf("got %q, %v", file, err)
		}
	})
}
