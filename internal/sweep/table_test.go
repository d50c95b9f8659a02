package sweep

import (
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gpurun/gpurun/internal/job"
)

func rowsOf(table job.Table, err error) string {
	if err != nil {
		return err.Error()
	}
	var rows []string
	for n := 1; n <= table.Len(); n++ {
		rows = append(rows, table.Row(n).String())
	}
	return strings.Join(rows, "|")
}

func TestEach(t *testing.T) {
	for words, want := range map[string]string{
		"lr=1e-2,1e-3 seed=1..2":  "lr=1e-2 seed=1|lr=1e-2 seed=2|lr=1e-3 seed=1|lr=1e-3 seed=2",
		"n=-1..1,9":               "n=-1|n=0|n=1|n=9",
		"n=10..08":                "n=10|n=09|n=08",
		"path=../a,..,k=v":        "path=../a|path=..|path=k=v",
		"lr":                      "write NAME=VALUES",
		"lr=":                     "a value is empty",
		"lr=1,,2":                 "a value is empty",
		"1x=1":                    "'1x' is no name",
		"lr=0.1..0.5":             "no range of whole numbers",
		"n=1..9..2":               "no range of whole numbers",
		"n=0..100000":             "at most 100000 runs",
		"n=1..999999999999999999": "at most 100000 runs",
		"a=1..1000 b=1..101":      "at most 100000 runs",
		"a=1 a=2":                 "given twice",
		"a-b=1 A_B=2":             "both be GPURUN_PARAM_A_B",
		"a=\xff":                  "not UTF-8",
	} {
		table, _, err := NewTable(nil, strings.Fields(words))
		if got := rowsOf(table, err); got != want && (err == nil || !strings.Contains(got, want)) {
			t.Errorf("%s: got %q, want %q", words, got, want)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "lr=0.1 tag=a b|lr=0.2 tag=c"
	for content, want := range map[string]string{
		"lr,tag\n0.1,a b\n0.2,c":                      clean,
		"\ufefflr;tag\r\n0.1;a b\r\n;\r\n0.2;c\r\n":   clean,
		"\n\nlr\ttag\t\r0.1\ta b\t\r\r0.2\tc\t\r":     clean,
		"sep=;\nlr;tag\n0.1;a b\n0.2;c\n":             clean,
		",,\n,lr , tag\n,0.1 , \"a b\"\n \n,0.2, c\n": clean,
		"\xff\xfea\x00\n\x001\x00":                    "a=1",
		"a;b\n\"1,5\";\" x\n\"":                       "a=1,5 b= x\n",
		"a\nx;y":                                      "a=x;y",
		"":                                            "it is empty",
		"lr,tag\n":                                    "no row",
		"0.1,a\n0.2,b\n":                              "line 1 must be the header",
		"My sweep\nlr,tag\n0.1,a\n":                   "line 1 must be the header",
		"Sweep,\nlr,tag\n0.1,a\n":                     "line 2: 'tag' is in column 2, which has no name",
		"lr;tag\n0,1;a\n":                             "line 2: '0,1' may have a decimal comma",
		"lr,tag\n0.1\n":                               "line 2: it ends before the column tag",
		"lr,tag\n0.1,a\nlr,tag\n":                     "line 3: it repeats the header",
		"lr,tag\n0.1,\"a\n0.2,b\n":                    "line 2: a quote is out of place",
		"lr,tag\n0.1,caf\xe9\n":                       "not UTF-8",
		"PK\x03\x04\x00":                              "it is not text",
		"a\n" + strings.Repeat("1\n", job.MaxRuns+1):  "at most 100000 runs",
		strings.Repeat("a", maxFile+1):                "over the limit of 16 MiB",
	} {
		path := filepath.Join(t.TempDir(), "rows.csv")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		table, _, err := NewTable([]string{path}, nil)
		if got := rowsOf(table, err); got != want && (err == nil || !strings.Contains(got, want)) {
			t.Errorf("%.60q: got %q, want %q", content, got, want)
		}
	}
}

func TestWhatIsWrittenAsCSVIsReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cell := rapid.StringMatching(`[x"',;\t\n {}$é]{0,6}x`)
		want := job.Axis{Names: []string{"a", "b"}, Rows: rapid.SliceOfN(rapid.SliceOfN(cell, 2, 2), 1, 5).Draw(t, "rows")}
		var content strings.Builder
		w := csv.NewWriter(&content)
		w.Comma, w.UseCRLF = rapid.SampledFrom([]rune(",;\t")).Draw(t, "separator"), rapid.Bool().Draw(t, "crlf")
		if err := w.WriteAll(append([][]string{want.Names}, want.Rows...)); err != nil {
			t.Fatal(err)
		}
		if got, _, err := parseRows(content.String()); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%q gave %q, %v", content.String(), got, err)
		}
	})
}

func TestNoFileCrashesTheReader(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		axis, _, err := parseRows(rapid.StringMatching("(a,b\n)?[ab1\",;\t\n\r ]{0,20}").Draw(t, "content"))
		for _, row := range axis.Rows {
			if err == nil && len(row) != len(axis.Names) {
				t.Fatalf("%q does not go with %q", row, axis.Names)
			}
		}
	})
}

func TestAParameterIsRefusedInCode(t *testing.T) {
	table := job.Table{{Names: []string{"x", "shell"}, Rows: [][]string{{"1", "python"}, {"2", "bash"}}}}
	for line, refused := range map[string]bool{
		"sh -c {x}":                           true,
		"/bin/bash -lc a{x}":                  true,
		"bash -euo pipefail -c {x}":           true,
		"bash -c -e -- {x}":                   true,
		"timeout 5 env A=b zsh -c {x}":        true,
		"docker run image bash -c {x}":        true,
		"python3.12 -u -c {x}":                true,
		"python -cprint({x})":                 true,
		"perl -e 1 -e {x}":                    true,
		"node --eval={x}":                     true,
		"flock lock -c {x}":                   true,
		"ssh -p 22 host train {x}":            true,
		"awk -v a=1 {x}":                      true,
		"{shell} -c {x}":                      true,
		"sh -c code name {x}":                 false,
		"sh -c code -c {x}":                   false,
		"sh train.sh -c {x}":                  false,
		"python train.py -c {x}":              false,
		"python -m train -c {x}":              false,
		"python -c code {x}":                  false,
		"env A={x} train -S {x}":              false,
		"flock lock train -c {x}":             false,
		"awk -v a={x} code {x}":               false,
		"sh -c {other}":                       false,
		"train --shell bash --lr {x} -c {x}y": false,
	} {
		if err := CheckScripts(strings.Fields(line), table); (err != nil) != refused {
			t.Errorf("%s: got %v", line, err)
		}
	}
}

func TestAnUnusedParameterGetsAWarning(t *testing.T) {
	table := job.Table{{Names: []string{"a", "b", "c"}}}
	got := Unused([]string{"--a={a}", "echo $GPURUN_PARAM_B {C}"}, table)
	if len(got) != 1 || !strings.Contains(fmt.Sprint(got), "parameter c is used nowhere") {
		t.Errorf("got %q", got)
	}
}

func TestAPlaceholderInOtherCapitalsIsRefused(t *testing.T) {
	table := job.Table{{Names: []string{"LR"}}}
	for word, refused := range map[string]bool{"--lr={lr}": true, "{lr}{LR}": false, "echo ${lr}": false, "{x}": false} {
		if err := CheckSpelling([]string{word}, table); (err != nil) != refused {
			t.Errorf("%s: got %v", word, err)
		}
	}
}
