package sweep

import (
	"path/filepath"
	"strings"

	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// An interpreter is a program that can take code as an argument.
type interpreter struct {
	names string
	// letters and words are the options that the code follows. With neither, it is the first operand.
	letters, words string
	// valued are the other options that take the next word.
	valued string
	// operands is how many words of its own may come before its options end.
	operands int
	// joins means that all the words after those are code.
	joins bool
	// reads is how the code reads a variable, with NAME for its name.
	reads string
}

const inShell = `"$NAME"`

var interpreters = []interpreter{
	{names: "sh bash rbash dash ash zsh ksh mksh yash csh tcsh fish", letters: "c", words: "--command", valued: "-o +o -O +O --rcfile --init-file", reads: inShell},
	{names: "su runuser sg flock script", letters: "c", words: "--command", valued: "-s -g -w -E", operands: 1, reads: inShell},
	{names: "env", letters: "S", words: "--split-string", valued: "-u -C", reads: "${NAME}"},
	{names: "ssh", valued: "-b -c -D -E -F -i -J -l -L -m -o -p -R -S", operands: 1, joins: true, reads: inShell},
	{names: "python ipython pypy", letters: "c", valued: "-W -X", reads: `os.environ["NAME"]`},
	{names: "perl", letters: "eE", valued: "-I", reads: "$ENV{NAME}"},
	{names: "ruby", letters: "e", valued: "-I -r", reads: `ENV["NAME"]`},
	{names: "node nodejs", letters: "ep", words: "--eval --print", valued: "-r", reads: "process.env.NAME"},
	{names: "julia", letters: "eE", words: "--eval --print", valued: "-t -p", reads: `ENV["NAME"]`},
	{names: "R Rscript", letters: "e", reads: `Sys.getenv("NAME")`},
	{names: "lua luajit", letters: "e", valued: "-l", reads: `os.getenv("NAME")`},
	{names: "php", letters: "r", valued: "-d", reads: `getenv("NAME")`},
	{names: "matlab octave", words: "-batch -r --eval", reads: `getenv("NAME")`},
	{names: "awk gawk mawk", valued: "-v -F", reads: `ENVIRON["NAME"]`},
}

// A script is a word of a command that a program reads as code.
type script struct {
	at      int
	program string
	reads   string
}

// scriptsIn looks at every word, since any wrapper may stand before an interpreter.
func scriptsIn(command []string) (scripts []script) {
	for i, word := range command {
		program := filepath.Base(word)
		name := strings.TrimRight(program, "0123456789.") // python3.12
		in, known := lists.Find(interpreters, func(in interpreter) bool { return text.Among(name, in.names) })
		if !known {
			continue
		}
		for _, at := range in.codeIn(command[i+1:]) {
			scripts = append(scripts, script{at: i + 1 + at, program: program, reads: in.reads})
		}
	}
	return scripts
}

// codeIn returns which of the interpreter's arguments are code.
func (in interpreter) codeIn(args []string) (code []int) {
	operands := in.operands
	codeIsNext := in.letters == "" && in.words == ""
	for i := 0; i < len(args); i++ {
		arg := args[i]
		isOption := strings.HasPrefix(arg, "-") || strings.HasPrefix(arg, "+")
		switch {
		case in.takesValue(arg):
			codeIsNext = codeIsNext || in.announcesCode(arg)
			i++
		case isOption && in.hasCodeAttached(arg):
			code = append(code, i)
		case isOption:
			codeIsNext = codeIsNext || in.announcesCode(arg)
		case in.joins && operands == 0:
			code = append(code, i)
		case codeIsNext && !in.joins:
			code = append(code, i)
			// What follows is the code's own arguments, unless it is more code, as in perl -e A -e B.
			if i+1 == len(args) || !strings.Contains(in.letters, "e") || !in.announcesCode(args[i+1]) {
				return code
			}
		case operands == 0:
			return code
		default:
			operands--
		}
	}
	return code
}

// takesValue also knows a shell's -euo pipefail.
func (in interpreter) takesValue(arg string) bool {
	byLastLetter := isLetters(arg) && text.Among("-"+arg[len(arg)-1:], in.valued)
	return byLastLetter || text.Among(arg, in.valued)
}

// announcesCode is true of -c, and of -lc.
func (in interpreter) announcesCode(arg string) bool {
	byAnyLetter := isLetters(arg) && strings.ContainsAny(arg, in.letters)
	return byAnyLetter || text.Among(arg, in.words)
}

// hasCodeAttached is true of -c'print(1)', and of --eval=1.
func (in interpreter) hasCodeAttached(option string) bool {
	long, _, hasValue := strings.Cut(option, "=")
	asLong := hasValue && text.Among(long, in.words)
	asShort := len(option) > 2 && !isLetters(option) && strings.Contains(in.letters, option[1:2])
	return asLong || asShort
}

// isLetters is true of one or more short options in one word.
func isLetters(arg string) bool {
	letters, isOption := strings.CutPrefix(arg, "-")
	return isOption && letters != "" && strings.Trim(strings.ToLower(letters), "abcdefghijklmnopqrstuvwxyz") == ""
}
