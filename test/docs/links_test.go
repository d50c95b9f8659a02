// Package docs checks the manual itself.
package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	code        = regexp.MustCompile("(?ms)^```.*?^```|^    [^\n]*")
	link        = regexp.MustCompile(`\]\(([^):\s]+)\)`) // with no colon, so not a URL
	heading     = regexp.MustCompile(`(?m)^#+ (.*)`)
	punctuation = regexp.MustCompile(`[^\p{L}\p{N} _-]`)
)

func TestEveryRelativeLinkAndAnchorResolves(t *testing.T) {
	for _, page := range pages(t) {
		for _, match := range link.FindAllStringSubmatch(prose(t, page), -1) {
			file, anchor, _ := strings.Cut(match[1], "#")
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
				continue
			}
			if anchor != "" && !slices.Contains(anchors(t, target), anchor) {
				t.Errorf("%s: no heading for %s", page, match[1])
			}
		}
	}
}

func TestTheReadmeLinksEveryPage(t *testing.T) {
	readme := prose(t, "../../README.md")
	for _, page := range glob(t, "docs/*.md") {
		if !strings.Contains(readme, "(docs/"+filepath.Base(page)) {
			t.Errorf("the README has no link to %s", page)
		}
	}
}

func pages(t *testing.T) []string {
	return slices.Concat(glob(t, "*.md"), glob(t, "docs/*.md"), glob(t, "testdata/*.md"))
}

func glob(t *testing.T, pattern string) []string {
	paths, err := filepath.Glob(filepath.Join("../..", pattern))
	if err != nil || len(paths) == 0 {
		t.Fatalf("nothing matches %s: %v", pattern, err)
	}
	return paths
}

// prose returns a page without its blocks of code.
func prose(t *testing.T, page string) string {
	content, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	return code.ReplaceAllString(string(content), "")
}

// anchors returns the names that GitHub gives to a page's headings.
func anchors(t *testing.T, page string) []string {
	var names []string
	for _, match := range heading.FindAllStringSubmatch(prose(t, page), -1) {
		words := punctuation.ReplaceAllString(strings.ToLower(match[1]), "")
		names = append(names, strings.ReplaceAll(words, " ", "-"))
	}
	return names
}
