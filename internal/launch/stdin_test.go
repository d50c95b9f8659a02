package launch

import (
	"strings"
	"testing"
)

func TestWhichCommandsRunTheirStdin(t *testing.T) {
	for want, lines := range map[bool]string{
		true: `bash, /bin/sh -e, zsh -l, bash -euo pipefail, bash +o history, bash -s one two, bash -, bash --, bash /dev/stdin,
			bash --rcfile rc, python, python3.12 -u, python - -c, python -W ignore, python -Wignore::mod, python -X dev -,
			env A=1 nice bash, uv run python, conda run -n ml python`,
		false: `bash job, bash -c true, sh -ec true, bash -euo pipefail job, bash -- job, bash job -s, bash --version, python job.py,
			python -s job.py, python -m job, python -um job, python -cpass, python -Wignore job.py, python -V, python job.py -,
			cat, ssh host, python-config, env, uv run job.py`,
	} {
		for line := range strings.SplitSeq(lines, ",") {
			if _, got := runsStdin(strings.Fields(line)); got != want {
				t.Errorf("%s: got %t", line, got)
			}
		}
	}
}
