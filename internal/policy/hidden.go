package policy

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gpurun/gpurun/internal/ui/text"
)

// whyHidden says what keeps other users from reading a file, and the command that
// mends that. It is "" if nothing does. Root reads any file, and so must look.
func whyHidden(path string) string {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		target = path
	}
	for _, dir := range slices.Concat(ancestors(path), ancestors(target)) {
		if mode, lacking := lacks(dir, 0o011); lacking {
			return fmt.Sprintf("the directory %s has mode %04o (mend it with: sudo chmod a+x %s)", text.Safe(dir), mode, text.Safe(text.Quote(dir)))
		}
	}
	if mode, lacking := lacks(target, 0o044); lacking {
		return fmt.Sprintf("it has mode %04o (mend it with: sudo chmod a+r %s)", mode, text.Safe(text.Quote(path)))
	}
	return ""
}

func lacks(path string, permission fs.FileMode) (mode fs.FileMode, lacking bool) {
	info, err := os.Stat(path)
	if err != nil {
		return 0, false
	}
	mode = info.Mode().Perm()
	return mode, mode&permission != permission
}

// ancestors returns the directories above a path, from the top.
func ancestors(path string) []string {
	dir := filepath.Dir(path)
	if dir == path {
		return nil
	}
	return append(ancestors(dir), dir)
}
