package doctor

import "github.com/gpurun/gpurun/internal/systemd"

func checkLogout() []Finding {
	login := systemd.AskLogin()
	switch {
	case !login.EndsAtLogout():
		return nil
	case login.Linger:
		return []Finding{ok("logout", "logging out ends what you start here, but --detach moves its job to a scope of its own")}
	}
	return []Finding{warn("logout", "logging out ends what you start here, even under nohup or tmux",
		"--detach will turn on your linger, so that its jobs last, or say that it may not. 'loginctl enable-linger' does that now")}
}
