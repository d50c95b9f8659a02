// Package sweep turns parameters into runs, and feeds those to the queue.
package sweep

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/ui/text"
)

const (
	maxParameters = 100
	maxName       = 64
	// maxValue is well within what the kernel takes for one word.
	maxValue = 32 << 10
	// maxQuoted is how much of a user's text an error repeats.
	maxQuoted = 40
)

var errTooManyRuns = fmt.Errorf("a sweep may have at most %d runs", job.MaxRuns)

// NewTable reads the files of --each-row and the words of --each, in that order.
func NewTable(files, words []string) (table job.Table, warnings []string, _ error) {
	for _, path := range files {
		axis, doubts, err := readRows(path)
		if err != nil {
			return nil, nil, fmt.Errorf("--each-row %s: %w", path, err)
		}
		table = append(table, axis)
		for _, doubt := range doubts {
			warnings = append(warnings, "--each-row "+path+": "+doubt)
		}
	}
	for _, word := range words {
		axis, err := parseEach(word)
		if err != nil {
			return nil, nil, fmt.Errorf("--each %s: %w", text.Cut(word, maxQuoted), err)
		}
		table = append(table, axis)
		if table.Len() > job.MaxRuns {
			break
		}
	}
	if table.Len() > job.MaxRuns {
		return nil, nil, errTooManyRuns
	}
	return table, warnings, checkNames(table.Names())
}

func checkNames(names []string) error {
	if len(names) > maxParameters {
		return fmt.Errorf("a sweep may have at most %d parameters", maxParameters)
	}
	nameOf := map[string]string{}
	for _, name := range names {
		variable := job.Variable(name)
		switch other, taken := nameOf[variable]; {
		case other == name:
			return fmt.Errorf("the parameter %s is given twice", name)
		case taken:
			return fmt.Errorf("the parameters %s and %s would both be %s", other, name, variable)
		}
		nameOf[variable] = name
	}
	return nil
}

func checkName(name string) error {
	const (
		first = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
		later = first + "0123456789-."
	)
	if name == "" || len(name) > maxName || !strings.Contains(first, name[:1]) || strings.Trim(name, later) != "" {
		return fmt.Errorf("%s is no name: write a letter, and then up to %d letters, digits, dots, dashes and underscores", quoted(name), maxName-1)
	}
	return nil
}

func checkValue(value string) error {
	switch {
	case len(value) > maxValue:
		return errors.New("a value may have at most " + text.Bytes(maxValue))
	case !utf8.ValidString(value):
		return fmt.Errorf("%s is not UTF-8", quoted(value))
	}
	return nil
}

func quoted(s string) string { return "'" + text.Cut(s, maxQuoted) + "'" }
