//go:build soak

package soak

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/gpurun/gpurun/test/rig"
)

// A trainer saves in moments, so its job must be gone well before the last call.
const (
	trainerGrace    = 25 * time.Second
	trainerPatience = 15 * time.Second
)

// In these, TRAIN is the trainer, and HELP a helper with no GPU.
var scripts = []string{
	"TRAIN; :",
	"TRAIN | tee",
	"HELP & TRAIN 2>&1 | cat | cat; :",
	"(TRAIN; :) | cat; :",
	"TRAIN | cat & wait",
	"echo | xargs sh -c 'TRAIN; :' - | cat",
	"tini -s -- TRAIN | cat",
}

var traps = []string{"", "", "trap 'echo bye' EXIT INT TERM; ", "trap 'exit 1' TERM; "}

// withTrainer turns a plan into one for a shell script around a trainer. On SIGTERM
// that saves, for which it needs a moment, its data loader and its stdout.
func withTrainer(r *rand.Rand, p plan, gib int) plan {
	p.trains, p.early, p.awaitsTrainer = true, false, r.IntN(4) != 0
	p.ending = pick(r, "TERM", "TERM", "kill", "kill group", "kill keeper", "TERM, kill", "TERM, kill keeper")
	p.options = fmt.Sprintf("-w -m %dG --grace %s --verify-timeout 5 --driver-timeout 5", gib, trainerGrace)

	trainer := fmt.Sprintf("simjob ready took.%[1]d alloc %[2]d fork [ die-with-parent mark loader.%[1]d ready loading.%[1]d hold ] "+
		"await loading.%[1]d count TERM sigterms.%[1]d ready training.%[1]d await-count sleep %[3]dms "+
		"need loader.%[1]d say saving ready saved.%[1]d", p.number, p.mib, r.IntN(100))
	script := pick(r, traps...) + strings.NewReplacer("TRAIN", trainer, "HELP", "simjob hold").Replace(pick(r, scripts...))
	// A script's & has its command ignore these.
	background := pick(r, "", "ignore INT ignore QUIT")
	p.steps = fmt.Sprintf(`mark job.%d %s exec %s -c "%s"`, p.number, background, pick(r, "bash", "dash", "zsh"), script)
	return p
}

func (s *soak) isTraining(p plan) bool { return s.m.Exists(fmt.Sprint("training.", p.number)) }

// checkTrainer is for a job that has been asked to end. It must have saved if its
// trainer was running by then.
func (s *soak) checkTrainer(p plan, mustSave bool, about func() string) {
	if !rig.Eventually(trainerPatience, func() bool { return !s.m.Lives(fmt.Sprint("job.", p.number)) }) {
		s.count(hangs, "the job waits out its grace: "+about())
	}
	if !mustSave {
		return
	}
	if !s.m.Exists(fmt.Sprint("saved.", p.number)) {
		s.count(lostCheckpoints, about())
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.checkpoints++
}
