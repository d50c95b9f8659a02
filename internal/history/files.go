package history

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/job"
)

const (
	// maxDigested is the largest file that is known by its content. Others go by their time.
	maxDigested = 1 << 20
	// maxFiles bounds those of a sweep whose script is a parameter.
	maxFiles = 1000
)

// FilesOf returns the program and the script of a command that is run here, as they are now.
func FilesOf(command []string) (files []job.File) {
	if path, _ := exec.LookPath(command[0]); path != "" {
		files = append(files, job.File{Word: command[0], Path: path, Print: printOf(path)})
	}
	if script := scriptWord(command); script != "" {
		files = append(files, job.File{Word: script, Path: script, Print: printOf(script)})
	}
	return files
}

// FilesOfSweep is FilesOf for all the runs of a plan.
func FilesOfSweep(plan job.Plan) []job.File {
	first := plan.Table.Row(1).FillAll(plan.Command)
	files := FilesOf(first)
	// These are the words that name a file, and differ from run to run.
	var naming []string
	for i, word := range first {
		if plan.Table.IsIn(plan.Command[i]) && slices.ContainsFunc(files, func(f job.File) bool { return f.Word == word }) {
			naming = append(naming, plan.Command[i])
		}
	}
	seen := map[string]bool{}
	for n := 1; n <= plan.Table.Len() && len(naming) > 0 && len(seen) < maxFiles; n++ {
		row := plan.Table.Row(n)
		if key := strings.Join(row.FillAll(naming), "\x00"); !seen[key] {
			seen[key] = true
			isKnown := func(f job.File) bool { return slices.Contains(files, f) }
			files = append(files, slices.DeleteFunc(FilesOf(row.FillAll(plan.Command)), isKnown)...)
		}
	}
	return files
}

// Changed returns the names of the files that are no longer as they were.
func Changed(files []job.File) (words []string) {
	for _, f := range files {
		if printOf(f.Path) != f.Print {
			words = append(words, f.Word)
		}
	}
	return words
}

// scriptWord looks into the words of `sh -c` too. A file counts as a script by its suffix, or
// by what runs it: on some disks every data file is executable.
func scriptWord(command []string) string {
	words := slices.Clone(command)
	if at := slices.Index(words, "-c"); at > 0 && at+1 < len(words) && isRunner(words[at-1]) {
		words = append(words[:at], strings.Fields(words[at+1])...)
	}
	before := words[0]
	for _, word := range words[1:] {
		if strings.HasPrefix(word, "-") {
			if mayTakeValue := len(word) > len("-eux") || word == "-m" || word == "-o"; mayTakeValue {
				before = word
			}
			continue
		}
		isRun := isRunner(before) && !isRunner(word)
		mayBeScript := isRun || slices.Contains(scriptSuffixes, filepath.Ext(word))
		if mayBeScript && printOf(word) != "" {
			return word
		}
		before = word
	}
	return ""
}

// printOf returns "" unless the path is that of a plain file.
func printOf(path string) string {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return ""
	}
	if info.Size() <= maxDigested {
		if content, err := os.ReadFile(path); err == nil {
			return digest(string(content))
		}
	}
	return fmt.Sprint(info.Size(), "@", info.ModTime().UnixNano())
}
