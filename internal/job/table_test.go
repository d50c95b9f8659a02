package job

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestTheLastAxisVariesFastest(t *testing.T) {
	table := Table{
		{Names: []string{"model", "size"}, Rows: [][]string{{"a", "1"}, {"b", "2"}}},
		{Names: []string{"seed"}, Rows: [][]string{{"7"}, {"8"}}},
	}
	var got []string
	for n := 1; n <= table.Len(); n++ {
		got = append(got, table.Row(n).String())
	}
	want := []string{"model=a size=1 seed=7", "model=a size=1 seed=8", "model=b size=2 seed=7", "model=b size=2 seed=8"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestAValueStaysText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.StringMatching(`(\{a\}|\{b\}|[{}ab$' ])*`).Draw(t, "value")
		got := Parameters{{"a", value}, {"b", "B"}}.Fill(`{"k":{a}}{}{c}{{b}}{a`)
		if want := `{"k":` + value + `}{}{c}{B}{a`; got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestParametersReplaceInheritedOnes(t *testing.T) {
	got := Parameters{{"batch-size", "8"}, {"N", "1"}}.Environ([]string{"GPURUN_PARAM_N=0", "A=b"})
	want := []string{"A=b", "GPURUN_PARAM_BATCH_SIZE=8", "GPURUN_PARAM_batch_size=8", "GPURUN_PARAM_N=1"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
