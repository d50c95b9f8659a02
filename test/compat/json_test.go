package compat

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

// This covers what is stored too, which the release must be able to read.
func TestJSONKeepsItsReleasedFields(t *testing.T) {
	written := tell(machine(t))
	for _, name := range fixtures(t, "*.json*") {
		for _, field := range missing(fieldsOf(t, name, fixture(t, name)), fieldsOf(t, name, written[name])) {
			t.Errorf("%s has lost %s:\n%s", name, field, written[name])
		}
	}
}

func TestALostOrRetypedFieldIsSeen(t *testing.T) {
	before := fieldsOf(t, "a.json", `{"id":"a","gone":null,"peak":null,"gpus":[{"index":0,"uuid":"u"}]}`)
	after := fieldsOf(t, "a.json", `{"id":"b","peak":1,"gpus":[{"index":"0","uuid":"u"}],"new":true}`)
	if got, want := missing(before, after), []string{".gone", ".gpus[].index float64"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// A set holds facts about a JSON document, one a line.
type set map[string]bool

// fieldsOf lists each path in a document, alone and with its type. A null has no
// type, since a later release may know the value. Log lines go by their event.
func fieldsOf(t *testing.T, name, document string) set {
	t.Helper()
	fields := set{}
	add := func(path string, value any) {
		fields[path] = true
		if value != nil {
			fields[fmt.Sprintf("%s %T", path, value)] = true
		}
	}
	if !strings.HasSuffix(name, ".jsonl") {
		walk("", rig.Decode[any](t, document), add)
		return fields
	}
	for line := range strings.Lines(document) {
		event := rig.Decode[struct{ Event string }](t, line).Event
		walk(event, rig.Decode[any](t, line), add)
	}
	return fields
}

// valuesOf lists each path in a document with its value.
func valuesOf(t *testing.T, document string) set {
	t.Helper()
	values := set{}
	walk("", rig.Decode[any](t, document), func(path string, value any) {
		switch value.(type) {
		case map[string]any, []any:
		default:
			values[fmt.Sprintf("%s = %#v", path, value)] = true
		}
	})
	return values
}

// walk visits a value and all that it holds. The items of a list share one path.
func walk(path string, value any, visit func(path string, value any)) {
	visit(path, value)
	switch value := value.(type) {
	case map[string]any:
		for key, field := range value {
			walk(path+"."+key, field, visit)
		}
	case []any:
		for _, item := range value {
			walk(path+"[]", item, visit)
		}
	}
}

// missing lists what only the first set has.
func missing(before, after set) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(before)), func(fact string) bool { return after[fact] })
}
