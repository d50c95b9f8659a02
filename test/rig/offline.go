package rig

// Offline is a prefix that runs a command with no network but loopback, in its own
// place. It is for programs that listen on every address or look for others.
const Offline = `unshare --map-root-user --net --uts sh -c 'ip link set lo up && hostname localhost && exec "$@"' - `

// NeedToRun skips the test unless a prefix, such as Offline, works here.
func (m *Machine) NeedToRun(prefix string) {
	m.T.Helper()
	if r := m.Run(prefix + " true"); r.Code != 0 {
		m.T.Skipf("cannot run %s: %s", prefix, r.Stderr)
	}
}
