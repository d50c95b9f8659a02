package policy

import (
	"os"
	"path/filepath"
	"testing"
)

func TestInheritedRulesHoldOnlyWhileTheFileIsBroken(t *testing.T) {
	path := filepath.Join(t.TempDir(), "policy.toml")
	t.Setenv(Variable, path)
	for content, want := range map[string]struct {
		share int
		dir   string
	}{"max_gpus = = 2": {1, "/accounts"}, "max_gpus = 2": {2, ""}} {
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
		w := Watch(t.Context())
		w.Inherit(t.Context(), []byte("max_gpus = 1\nusage_dir = '/accounts'"))
		if share, dir := w.Policy.For(0).MaxGPUs.Value, UsageDir(t.Context()); share != want.share || dir != want.dir {
			t.Errorf("with %q: a share of %d, and accounts in %q", content, share, dir)
		}
	}
}
