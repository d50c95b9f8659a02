package options

import (
	"slices"
	"strings"
	"testing"
)

var table = Table{{Name: "size", Short: "m", Value: "SIZE"}, {Name: "wait", Short: "w"}, {Name: "drain", Value: "X", Bare: "on"}, {Name: "keep", Value: "NAME", Repeats: true}}

// Whatever the options are, the command must come through whole.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{"-wm6G job -w", "--size 6G -- -job", "--drain job", "--szie 6G job", "-w=no --keep a,b", "--- -", "-=", "-wé"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		args := strings.Fields(line)
		v := table.Parse(args, true)
		_, _, _ = v.Bool("wait"), v.Duration("size"), v.Strings("keep")
		if v.Err() == nil && !slices.Equal(v.Args, args[len(args)-len(v.Args):]) {
			t.Fatalf("%q gives the command %q", args, v.Args)
		}
	})
}
