package container

import (
	"slices"
	"strconv"
	"strings"

	"github.com/gpurun/gpurun/internal/ui/text"
)

// The options of both engines that take no value. Every other takes the next word.
const (
	globalSwitches = "-D --debug --tls --tlsverify -v --version -h --help " + podmanSwitches
	podmanSwitches = "-r --remote --syslog --trace --noout --transient-store"
	runSwitches    = "-d --detach -i --interactive -t --tty -P --publish-all -q --quiet --rm --init --privileged " +
		"--read-only --sig-proxy --no-healthcheck --oom-kill-disable --use-api-socket --disable-content-trust --help " +
		"--rootfs --rmi --replace --env-host --http-proxy --no-hosts --no-hostname --passwd --read-only-tmpfs " +
		"--unsetenv-all --tls-verify -D --debug " + podmanSwitches
)

// An option is as both engines read it. A switch that has no value has "true".
type option struct {
	name, value string
	// The words that it is in, from first to last. Short options may share one.
	first, last int
}

type options []option

// readOptions starts at words[at], and returns the place of the first word that is no option.
func readOptions(words []string, at int, switches string) (list options, next int) {
	for at < len(words) && len(words[at]) > 1 && words[at][0] == '-' {
		if words[at] == "--" {
			return list, at + 1
		}
		inWord, wantsNext := splitWord(words[at], switches)
		for i := range inWord {
			inWord[i].first, inWord[i].last = at, at
		}
		if wantsNext && at+1 < len(words) {
			at++
			valued := &inWord[len(inWord)-1]
			valued.value, valued.last = words[at], at
		}
		list = append(list, inWord...)
		at++
	}
	return list, at
}

// splitWord reads --name, --name=value, or a cluster such as -it, -d=false or -ieA=1.
func splitWord(word, switches string) (list options, wantsNext bool) {
	if strings.HasPrefix(word, "--") {
		name, value, joined := strings.Cut(word, "=")
		if !joined && text.Among(name, switches) {
			return options{{name: name, value: "true"}}, false
		}
		return options{{name: name, value: value}}, !joined
	}
	for i := 1; i < len(word); i++ {
		name, rest := "-"+word[i:i+1], word[i+1:]
		switch {
		case len(rest) > 1 && rest[0] == '=':
			return append(list, option{name: name, value: rest[1:]}), false
		case text.Among(name, switches):
			list = append(list, option{name: name, value: "true"})
		default:
			return append(list, option{name: name, value: rest}), rest == ""
		}
	}
	return list, false
}

// named returns the options that have one of the names.
func (list options) named(names string) options {
	return slices.DeleteFunc(slices.Clone(list), func(o option) bool { return !text.Among(o.name, names) })
}

// last returns the value that counts, or "".
func (list options) last(names string) string {
	found := list.named(names)
	if len(found) == 0 {
		return ""
	}
	return found[len(found)-1].value
}

func (list options) isOn(names string) bool {
	on, _ := strconv.ParseBool(list.last(names))
	return on
}

// words spells each option as one word.
func (list options) words() (words []string) {
	for _, o := range list {
		words = append(words, o.name+"="+o.value)
	}
	return words
}
