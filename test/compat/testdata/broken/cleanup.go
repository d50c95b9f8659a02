// Package cleanup breaks the released API, to show that the check can fail.
package cleanup

import "github.com/gpurun/gpurun/supervisor/process"

type ProcessID = process.ID

type Holder struct{}

func Describe([]int) []Holder { return nil }
