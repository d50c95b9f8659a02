// Package slurmconf reads slurm.conf and the files beside it. Slurm's own parser
// is in libslurm, which need not be installed and has no stable ABI.
package slurmconf

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const maxIncludeDepth = 8

// A Line has its keys in lower case.
type Line map[string]string

// A File is the lines that set something, with those of included files.
type File []Line

// Path returns where slurm.conf is, or "" on a machine without Slurm.
func Path() string {
	for _, path := range []string{os.Getenv("SLURM_CONF"), "/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf", "/run/slurm/conf/slurm.conf"} {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

// Read reads a file. The error is fs.ErrNotExist only if that very file is missing.
func Read(path string) (File, error) { return read(path, 0) }

// ReadBeside reads a file, such as gres.conf, in slurm.conf's directory. Like
// Slurm, it takes a missing one for an empty one.
func ReadBeside(slurmConf, name string) (File, error) {
	file, err := Read(filepath.Join(filepath.Dir(slurmConf), name))
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	return file, err
}

func read(path string, depth int) (File, error) {
	if depth > maxIncludeDepth {
		return nil, errors.New("its includes go too deep")
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return parse(string(content), func(name string) (File, error) {
		if !filepath.IsAbs(name) {
			name = filepath.Join(filepath.Dir(path), name)
		}
		included, err := read(name, depth+1)
		if errors.Is(err, os.ErrNotExist) {
			return nil, fmt.Errorf("it includes %s, which is missing", name)
		}
		return included, err
	})
}

// parse reads lines such as
//
//	NodeName=n[1-2] Name=gpu File=/dev/nvidia[0-3]  # comment
func parse(content string, include func(name string) (File, error)) (File, error) {
	content = strings.ReplaceAll(content, "\r\n", "\n")
	content = strings.ReplaceAll(content, "\\\n", "")
	var file File
	for text := range strings.Lines(content) {
		text, _, _ = strings.Cut(text, "#")
		words := strings.Fields(text)
		if len(words) == 2 && strings.EqualFold(words[0], "include") {
			included, err := include(words[1])
			if err != nil {
				return nil, err
			}
			file = append(file, included...)
		} else if line := parseLine(words); len(line) > 0 {
			file = append(file, line)
		}
	}
	return file, nil
}

func parseLine(words []string) Line {
	text := strings.Join(words, " ")
	text = strings.ReplaceAll(text, " =", "=")
	text = strings.ReplaceAll(text, "= ", "=")
	line := Line{}
	for word := range strings.FieldsSeq(text) {
		if key, value, ok := strings.Cut(word, "="); ok {
			line[strings.ToLower(key)] = strings.Trim(value, `"`)
		}
	}
	return line
}

// Names reports whether the line's NodeName includes a node.
func (l Line) Names(node string) bool {
	nodes, _ := Expand(l["nodename"])
	return slices.Contains(nodes, node)
}

// Sets reports whether some line gives key a value.
func (f File) Sets(key string) bool { return f.Has(key, "") }

// Has reports whether some value of key contains part, in any letter case.
func (f File) Has(key, part string) bool {
	return slices.ContainsFunc(f, func(l Line) bool {
		value := strings.ToLower(l[strings.ToLower(key)])
		return value != "" && strings.Contains(value, strings.ToLower(part))
	})
}
