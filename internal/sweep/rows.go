package sweep

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/ui/text"
)

const maxFile = 16 << 20

// readRows reads a file of --each-row. The doubts are about what it has read all the same.
func readRows(path string) (_ job.Axis, doubts []string, _ error) {
	content, err := readText(path)
	if inFile, ok := errors.AsType[*fs.PathError](err); ok {
		err = inFile.Err
	}
	if err != nil {
		return job.Axis{}, nil, err
	}
	return parseRows(content)
}

func readText(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	content, err := io.ReadAll(io.LimitReader(f, maxFile+1))
	if err != nil {
		return "", err
	}
	if len(content) > maxFile {
		return "", errors.New("it is over the limit of " + text.Bytes(maxFile))
	}
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	return string(decoded), err
}

func parseRows(content string) (axis job.Axis, doubts []string, _ error) {
	if strings.Contains(content, "\x00") {
		return axis, nil, errors.New("it is not text; save it as CSV in UTF-8")
	}
	s := newSheet(content)
	header, err := s.next()
	if errors.Is(err, io.EOF) {
		return axis, nil, errors.New("it is empty")
	}
	if err != nil {
		return axis, nil, err
	}
	if axis.Names, err = namesIn(header); err != nil {
		return axis, nil, fmt.Errorf("line %d must be the header, with the names: %w", header.line, err)
	}

	for len(axis.Rows) <= job.MaxRuns {
		r, err := s.next()
		switch {
		case errors.Is(err, io.EOF) && len(axis.Rows) == 0:
			return axis, nil, errors.New("it has a header, and no row below that")
		case errors.Is(err, io.EOF):
			return axis, doubts, nil
		case err != nil:
			return axis, nil, err
		}
		values, err := valuesIn(r, header)
		if err != nil {
			return axis, nil, fmt.Errorf("line %d: %w", r.line, err)
		}
		if at := slices.Index(values, ""); at >= 0 && len(doubts) == 0 {
			doubts = append(doubts, fmt.Sprintf("line %d has no %s, so that is empty in its run", r.line, axis.Names[at]))
		}
		axis.Rows = append(axis.Rows, values)
	}
	return axis, nil, errTooManyRuns
}

// namesIn leaves out the empty columns that spreadsheets keep.
func namesIn(header record) ([]string, error) {
	names := slices.DeleteFunc(slices.Clone(header.cells), isEmpty)
	for _, name := range names {
		if err := checkName(name); err != nil {
			return nil, err
		}
	}
	return names, checkNames(names)
}

func valuesIn(r, header record) (values []string, _ error) {
	for i, cell := range r.cells {
		named := i < len(header.cells) && header.cells[i] != ""
		if !named && cell != "" {
			return nil, fmt.Errorf("%s is in column %d, which has no name in the header (line %d)", quoted(cell), i+1, header.line)
		}
		if err := checkValue(cell); err != nil {
			return nil, err
		}
		if named {
			values = append(values, cell)
		}
	}
	missing := slices.DeleteFunc(slices.Clone(header.cells[min(len(r.cells), len(header.cells)):]), isEmpty)
	switch {
	case len(missing) > 0:
		return nil, fmt.Errorf("it ends before the column %s", missing[0])
	case slices.Equal(r.cells, header.cells):
		return nil, errors.New("it repeats the header")
	}
	return values, nil
}

func isEmpty(cell string) bool { return cell == "" }

// A sheet reads CSV as spreadsheets save it.
type sheet struct {
	reader *csv.Reader
	lines  []string
}

// A record is a row that is not empty.
type record struct {
	line  int
	cells []string
}

func newSheet(content string) sheet {
	content = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(content)
	// A name has no separator in it, so the first one tells. Excel may say it in a line of its own.
	separator := ','
	header, _, _ := strings.Cut(strings.TrimLeft(content, " \n"), "\n")
	if at := strings.IndexAny(header, ",;\t|"); at >= 0 {
		separator = rune(header[at])
	}
	content = strings.TrimPrefix(content, "sep="+string(separator))

	reader := csv.NewReader(strings.NewReader(content))
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = separator, -1, separator != '\t'
	return sheet{reader: reader, lines: strings.Split(content, "\n")}
}

// next passes over empty rows.
func (s sheet) next() (record, error) {
	for {
		cells, err := s.reader.Read()
		if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			return record{}, fmt.Errorf(`line %d: a quote is out of place; write "a ""b"" c" for a value that has quotes`, bad.StartLine)
		}
		if err != nil {
			return record{}, err
		}
		line, _ := s.reader.FieldPos(0)
		if err := s.tidy(cells); err != nil {
			return record{}, fmt.Errorf("line %d: %w", line, err)
		}
		if slices.ContainsFunc(cells, func(cell string) bool { return strings.TrimSpace(cell) != "" }) {
			return record{line: line, cells: cells}, nil
		}
	}
}

// tidy leaves a cell in quotes exactly as it is.
func (s sheet) tidy(cells []string) error {
	for i, cell := range cells {
		line, column := s.reader.FieldPos(i)
		if strings.HasPrefix(s.lines[line-1][column-1:], `"`) {
			continue
		}
		cells[i] = strings.TrimSpace(cell)
		if hasDecimalComma(cells[i]) {
			return fmt.Errorf(`%s may have a decimal comma; write a point, or put it in "quotes" to keep the comma`, quoted(cells[i]))
		}
	}
	return nil
}

func hasDecimalComma(cell string) bool {
	return strings.Count(cell, ",") == 1 && strings.ContainsAny(cell, "0123456789") && strings.Trim(cell, "0123456789,.eE+-") == ""
}
