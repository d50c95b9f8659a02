package job

import (
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/lists"
)

// MaxRuns is how many runs a sweep may have.
const MaxRuns = 100_000

// ParameterPrefix begins the name of each variable that holds a parameter.
const ParameterPrefix = "GPURUN_PARAM_"

// A Table has a sweep's parameters. Its rows are every combination of its axes' rows, with
// the last axis varying fastest.
type Table []Axis

// An Axis is one --each, or one file of --each-row.
type Axis struct {
	Names []string `json:"names"`
	// Rows each have a value for every name.
	Rows [][]string `json:"rows"`
}

// Len returns the number of rows. It stops counting above MaxRuns.
func (t Table) Len() int {
	if len(t) == 0 {
		return 0
	}
	n := 1
	for _, axis := range t {
		n = min(n*len(axis.Rows), MaxRuns+1)
	}
	return n
}

// Names returns the parameters' names, in the order of a row.
func (t Table) Names() (names []string) {
	for _, axis := range t {
		names = append(names, axis.Names...)
	}
	return names
}

// Row returns row n. The first is 1.
func (t Table) Row(n int) Parameters {
	var row Parameters
	rest := n - 1
	for _, axis := range slices.Backward(t) {
		values := axis.Rows[rest%len(axis.Rows)]
		rest /= len(axis.Rows)
		for i, name := range slices.Backward(axis.Names) {
			row = append(row, Parameter{Name: name, Value: values[i]})
		}
	}
	slices.Reverse(row)
	return row
}

// Parameters are one row of a table.
type Parameters []Parameter

// A Parameter is a name, and its value in one run.
type Parameter struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Placeholder returns what stands for a parameter in a word.
func Placeholder(name string) string { return "{" + name + "}" }

// Variable returns the variable that holds a parameter.
func Variable(name string) string { return strings.ToUpper(variableAsWritten(name)) }

var toUnderscores = strings.NewReplacer("-", "_", ".", "_")

func variableAsWritten(name string) string { return ParameterPrefix + toUnderscores.Replace(name) }

// Fill replaces each placeholder in a word. It never looks into a value.
func (p Parameters) Fill(word string) string {
	if !strings.Contains(word, "{") {
		return word
	}
	pieces := strings.Split(word, "{")
	for i := 1; i < len(pieces); i++ {
		name, rest, closed := strings.Cut(pieces[i], "}")
		at := slices.IndexFunc(p, func(one Parameter) bool { return one.Name == name })
		if closed && at >= 0 {
			pieces[i] = p[at].Value + rest
		} else {
			pieces[i] = "{" + pieces[i]
		}
	}
	return strings.Join(pieces, "")
}

// FillAll fills each word of a command.
func (p Parameters) FillAll(words []string) []string { return lists.Map(words, p.Fill) }

// Environ returns env with the parameters, each under its name in capitals and as written.
func (p Parameters) Environ(env []string) []string {
	env = slices.Clone(env)
	for _, one := range p {
		for _, variable := range []string{Variable(one.Name), variableAsWritten(one.Name)} {
			env = slices.DeleteFunc(env, func(entry string) bool { return strings.HasPrefix(entry, variable+"=") })
			env = append(env, variable+"="+one.Value)
		}
	}
	return env
}

// String returns "lr=0.1 seed=3".
func (p Parameters) String() string {
	pairs := lists.Map(p, func(one Parameter) string { return one.Name + "=" + one.Value })
	return strings.Join(pairs, " ")
}
