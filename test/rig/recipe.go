package rig

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Recipe returns the one indented block of docs/recipes.md that contains a text, so
// that tests run what readers are told to.
func Recipe(t testing.TB, text string) string {
	t.Helper()
	return RecipeIn(t, "recipes.md", text)
}

// RecipeIn is Recipe for another page of docs.
func RecipeIn(t testing.TB, name, text string) string {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(Root, "docs", name))
	Must(t, err)
	var found []string
	for _, block := range regexp.MustCompile(`(?m)(^    .*\n)+`).FindAllString(string(page), -1) {
		if strings.Contains(block, text) {
			found = append(found, regexp.MustCompile(`(?m)^    `).ReplaceAllString(block, ""))
		}
	}
	if len(found) != 1 {
		t.Fatalf("%d recipes contain %q", len(found), text)
	}
	return strings.TrimSpace(found[0])
}
