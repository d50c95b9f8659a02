package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

const (
	module = "github.com/gpurun/gpurun"
	// hitsPackage exists only in the overlay.
	hitsPackage = "test/cover/hits"
)

// hitsSource has the file's path and size built in, since tests clear the
// environment. A process that cannot reach the file counts for nothing.
const hitsSource = `package hits

import "syscall"

var Block = share(%q, %d)

func share(path string, size int) []byte {
	fd, _ := syscall.Open(path, syscall.O_RDWR|syscall.O_CLOEXEC, 0)
	defer syscall.Close(fd)
	shared, err := syscall.Mmap(fd, 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	if err != nil {
		return make([]byte, size)
	}
	return shared
}
`

// A block is statements that run together. It has one byte in the file of hits.
type block struct {
	file       string // with its package's import path
	span       string // LINE.COLUMN,LINE.COLUMN
	statements int
}

// An overlay is a folder of replacements for source files. See go help build.
type overlay struct {
	Replace map[string]string

	dir    string
	blocks []block
}

func (o *overlay) path() string     { return filepath.Join(o.dir, "overlay.json") }
func (o *overlay) hitsPath() string { return filepath.Join(o.dir, "hits") }

// instrumentProduct fills dir, for the module in the working directory.
func instrumentProduct(dir string) (*overlay, error) {
	files, err := productFiles()
	if err != nil {
		return nil, err
	}
	o := &overlay{Replace: map[string]string{}, dir: dir}
	for _, file := range files {
		if err := o.instrument(file); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
	}
	err = o.replace(hitsPackage+"/hits.go", fmt.Sprintf(hitsSource, o.hitsPath(), len(o.blocks)))
	index, _ := json.Marshal(o)
	return o, errors.Join(
		err,
		os.WriteFile(o.path(), index, 0o644),
		os.WriteFile(o.hitsPath(), make([]byte, len(o.blocks)), 0o600),
		// Tests run gpurun as throw-away users too.
		os.Chmod(o.hitsPath(), 0o666),
		os.Chmod(dir, 0o755),
	)
}

// productFiles lists the sources of the binary, from the module's root.
func productFiles() (files []string, err error) {
	const format = `{{range .GoFiles}}{{$.ImportPath}}/{{.}} {{end}}{{range .CgoFiles}}{{$.ImportPath}}/{{.}} {{end}}`
	list, err := goOutput("list", "-deps", "-f", format, "./cmd/gpurun")
	for path := range strings.FieldsSeq(list) {
		if file, ours := strings.CutPrefix(path, module+"/"); ours {
			files = append(files, file)
		}
	}
	return files, err
}

// go tool cover puts a counter in each block, and ends the file with a table:
//
//	GoCover.Count[0] = 1;
//	...
//	var GoCover = struct { ...
//		12, 14, 0x2001c, // [0]     first line, last line, the two columns
//		1, // 0                     how many statements
var (
	counter       = regexp.MustCompile(`GoCover\.Count\[(\d+)\]`)
	positionRow   = regexp.MustCompile(`(?m)^\s*(\d+), (\d+), (0x\w+), // \[\d+\]$`)
	statementsRow = regexp.MustCompile(`(?m)^\s*(\d+), // \d+$`)
	packageClause = regexp.MustCompile(`(?m)^package \w+$`)
)

func (o *overlay) instrument(file string) error {
	counted, err := goOutput("tool", "cover", "-mode=set", "-var=GoCover", file)
	if err != nil {
		return err
	}
	source, table, _ := strings.Cut(counted, "\nvar GoCover = ")
	counters := len(counter.FindAllString(source, -1))
	positions := positionRow.FindAllStringSubmatch(table, -1)
	statements := statementsRow.FindAllStringSubmatch(table, -1)
	if len(positions) != counters || len(statements) != counters {
		return errors.New("the output of go tool cover has changed its form")
	}
	if counters == 0 {
		return nil
	}
	source = counter.ReplaceAllString(source, fmt.Sprintf("coverHits.Block[%d+$1]", len(o.blocks)))
	source = packageClause.ReplaceAllString(source, fmt.Sprintf("$0; import coverHits %q", module+"/"+hitsPackage))
	for i, position := range positions {
		columns, _ := strconv.ParseUint(position[3], 0, 32)
		span := fmt.Sprintf("%s.%d,%s.%d", position[1], columns&0xffff, position[2], columns>>16)
		count, _ := strconv.Atoi(statements[i][1])
		o.blocks = append(o.blocks, block{module + "/" + file, span, count})
	}
	return o.replace(file, source)
}

func (o *overlay) replace(file, source string) error {
	original, err := filepath.Abs(file)
	if err != nil {
		return err
	}
	replacement := filepath.Join(o.dir, strings.ReplaceAll(file, "/", "-"))
	o.Replace[original] = replacement
	return os.WriteFile(replacement, []byte(source), 0o644)
}

func goOutput(args ...string) (string, error) {
	cmd := exec.Command("go", args...)
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	return string(output), err
}
