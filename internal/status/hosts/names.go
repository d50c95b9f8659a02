// Package hosts shows several servers at once. It asks each for its status through
// the system's ssh, and trusts nothing that comes back.
package hosts

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// Variable has the list that `all` stands for.
const Variable = "GPURUN_HOSTS"

const (
	maxHosts = 64
	maxName  = 255
)

// Parse reads a list of hosts, with commas or blanks between them.
func Parse(list string) (names []string, _ error) {
	for _, word := range split(list) {
		if word != "all" {
			names = append(names, word)
			continue
		}
		all := split(os.Getenv(Variable))
		if len(all) == 0 {
			return nil, errors.New("name your servers first: export " + Variable + "=lab1,lab2")
		}
		names = append(names, all...)
	}
	return checked(names)
}

func split(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// checked drops repeats. It allows nothing that ssh could take for an option, nor that a
// shell would act on: ssh puts the name into ProxyCommand and Match exec unquoted.
func checked(words []string) (names []string, _ error) {
	destination := regexp.MustCompile(`^(ssh://)?(\w[\w.@+-]*@)?[\w:][\w.:+-]*$`)
	for _, word := range words {
		if len(word) > maxName || !destination.MatchString(word) {
			return nil, fmt.Errorf("%.40q is not a host; write HOST, USER@HOST or a name from ~/.ssh/config", word)
		}
		if !slices.Contains(names, word) {
			names = append(names, word)
		}
		if len(names) > maxHosts {
			return nil, fmt.Errorf("at most %d hosts can be shown", maxHosts)
		}
	}
	if len(names) == 0 {
		return nil, errors.New("name a host")
	}
	return names, nil
}
