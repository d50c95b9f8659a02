package cli

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/ui"
)

// chooseOnly is the form with no command, for eval "$(gpurun)".
func (r *run) chooseOnly() exit {
	if err := r.place(r.prepare()); err != nil {
		failEval()
		return fail(err)
	}
	r.sayStart()
	if _, err := fmt.Println("export " + strings.Join(r.cudaVariables(), "\nexport ")); err != nil {
		return fail(err)
	}
	return exitOK
}

// failEval makes an eval of our output fail. Of no output it would succeed.
func failEval() {
	if !ui.IsTerminal(unix.Stdout) {
		fmt.Println("false")
	}
}
