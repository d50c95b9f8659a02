package text

import (
	"slices"
	"strings"
)

// Quote joins words so that sh reads them back as the same arguments.
func Quote(words ...string) string {
	const harmless = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_@+=:,./-"
	quoted := slices.Clone(words)
	for i, word := range words {
		if word == "" || strings.Trim(word, harmless) != "" {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// QuoteVisibly is Quote for a terminal too: a word that is not safe gets the shell's $'...'.
func QuoteVisibly(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = Quote(word)
		if Safe(word) != word {
			quoted[i] = "$'" + Safe(inDollarQuotes.Replace(word)) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

var inDollarQuotes = strings.NewReplacer(`\`, `\\`, `'`, `\'`)
