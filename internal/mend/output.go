package mend

import (
	"regexp"
	"slices"
	"strings"
)

// A Symptom is the failure that a job's output ends in, or empty if it is none of these.
type Symptom string

// The symptoms.
const (
	OutOfGPUMemory  Symptom = "gpu-memory"
	OutOfHostMemory Symptom = "host-memory"
	// WorkerKilled is a parent's word that a process of the job died of SIGKILL.
	WorkerKilled Symptom = "worker-killed"
	PortTaken    Symptom = "port"
	ECCError     Symptom = "ecc"
	NVLinkError  Symptom = "nvlink"
)

// OfCard reports whether the output blames the hardware.
func (s Symptom) OfCard() bool { return s == ECCError || s == NVLinkError }

// A message is the fragments, in lower case, that one line must all have.
type message struct {
	symptom   Symptom
	fragments []string
}

// Messages that may have several causes are left out: "unspecified launch failure", and
// "busy or unavailable".
var messages = []message{
	{ECCError, []string{"uncorrectable ecc error"}},
	{ECCError, []string{"cuda_error_ecc_uncorrectable"}},
	{NVLinkError, []string{"uncorrectable nvlink error"}},
	{NVLinkError, []string{"cuda_error_nvlink_uncorrectable"}},
	{OutOfGPUMemory, []string{"cuda", "out of memory"}},
	{OutOfGPUMemory, []string{"cuda_error_out_of_memory"}},
	{OutOfGPUMemory, []string{"resource_exhausted: out of memory"}}, // JAX
	{OutOfGPUMemory, []string{"resource_exhausted: failed to allocate"}},
	{OutOfGPUMemory, []string{"oom when allocating tensor", "gpu_"}}, // TensorFlow
	{OutOfGPUMemory, []string{"cublas_status_alloc_failed"}},
	{OutOfGPUMemory, []string{"cudnn_status_alloc_failed"}},
	{OutOfGPUMemory, []string{"less than desired gpu memory utilization"}}, // vLLM
	{OutOfGPUMemory, []string{"no available memory for the cache blocks"}},
	{OutOfHostMemory, []string{"defaultcpuallocator", "memory"}},
	{WorkerKilled, []string{"is killed by signal: killed"}}, // a data loader
	{WorkerKilled, []string{"signal 9 (sigkill) received"}}, // torchrun
	{PortTaken, []string{"address already in use"}},
	{PortTaken, []string{"eaddrinuse"}},
	{PortTaken, []string{"another process is already using that port"}}, // Accelerate
}

// survived marks a line about something that the job went on from.
var survived = []string{"warning", "retrying"}

// aftermath marks the exceptions that launchers and other ranks add to a worker's own.
var aftermath = []string{
	"childfailederror", "processraisedexception", "processexitedexception", "calledprocesserror", "signalexception",
	"engine", "worker", "nccl", "torch.distributed", "by peer", "brokenpipe", "eoferror", "cancellederror",
}

// chained marks Python's line between an exception and the one that it led to.
var chained = []string{"during handling of the above exception", "the above exception was the direct cause"}

// isException recognises the line that ends a traceback:
//
//	[rank1]: json.decoder.JSONDecodeError: Expecting value
func isException() func(line string) bool {
	return regexp.MustCompile(`^(\[\w+\]: ?)*[\w.]*(Error|Exception)(: |:?$)`).MatchString
}

// SymptomOf reads the end of an attempt's output. A known message is rarely the last
// line, but one that an unrelated exception follows is not what the job died of.
func SymptomOf(tail string) (found Symptom) {
	endsTraceback := isException()
	followsFromLast := false
	for line := range strings.FieldsFuncSeq(tail, func(r rune) bool { return r == '\n' || r == '\r' }) {
		lower := strings.ToLower(line)
		switch symptom := symptomIn(lower); {
		case symptom != "":
			found, followsFromLast = graver(found, symptom), false
		case hasAny(lower, chained):
			followsFromLast = true
		case endsTraceback(line):
			if !followsFromLast && !hasAny(lower, aftermath) {
				found = ""
			}
			followsFromLast = false
		}
	}
	return found
}

func symptomIn(line string) Symptom {
	for _, m := range messages {
		lacksOne := slices.ContainsFunc(m.fragments, func(fragment string) bool { return !strings.Contains(line, fragment) })
		if !lacksOne && !hasAny(line, survived) {
			return m.symptom
		}
	}
	return ""
}

// graver keeps a cause over what follows from it: a launcher kills the other workers,
// and a broken card fails allocations too.
func graver(earlier, later Symptom) Symptom {
	isConsequence := earlier != "" && later == WorkerKilled
	if earlier.OfCard() || isConsequence {
		return earlier
	}
	return later
}

func hasAny(line string, fragments []string) bool {
	return slices.ContainsFunc(fragments, func(fragment string) bool { return strings.Contains(line, fragment) })
}
