package mend

import "testing"

func TestSymptoms(t *testing.T) {
	const (
		oom      = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB\n"
		ecc      = "RuntimeError: CUDA error: uncorrectable ECC error encountered\nCompile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.\n"
		trace    = "Traceback (most recent call last):\n  File \"train.py\", line 3, in <module>\n"
		torchrun = trace + "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n======\ntrain.py FAILED\n"
		killed   = "  traceback : Signal 9 (SIGKILL) received by PID 812\n"
	)
	for _, c := range []struct {
		want   Symptom
		output string
	}{
		{"", ""},
		{"", trace + "NameError: name 'modle' is not defined\n"},
		{OutOfGPUMemory, trace + oom},
		{OutOfGPUMemory, " 12%|#  |\r" + oom + torchrun + killed},
		{OutOfGPUMemory, "[rank0]: " + oom + "[rank1]: RuntimeError: Connection closed by peer [127.0.0.1]:4011\n" + torchrun},
		{OutOfGPUMemory, oom + "\nThe above exception was the direct cause of the following exception:\n" + trace + "RuntimeError: step 3 failed\n"},
		{OutOfGPUMemory, "ValueError: No available memory for the cache blocks.\n" + trace + "RuntimeError: Engine core initialization failed.\n"},
		{OutOfGPUMemory, "jaxlib.xla_extension.XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 8 bytes."},
		{OutOfGPUMemory, "OOM when allocating tensor with shape[9] on /device:GPU:0 by allocator GPU_0_bfc\n"},
		{"", "OOM when allocating tensor with shape[9] on /device:CPU:0 by allocator cpu\n"},
		{"", oom + "batch size 32 fits\n" + trace + "RuntimeError: loss is nan\n"},
		{"", oom + trace + "[rank0]: AssertionError\n"},
		{"", "WARNING: CUDA out of memory, halving the batch\nloss is nan\n"},
		{"", "CUDA is available\nthe cache is out of memory\n"},
		{"", oom + "RuntimeError: CUDA error: an illegal memory access was encountered\n"},
		{"", "RuntimeError: CUDA error: unspecified launch failure\n"},
		{"", "RuntimeError: CUDA error: all CUDA-capable devices are busy or unavailable\n"},
		{ECCError, trace + ecc + torchrun},
		{ECCError, ecc + "RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling cublasCreate\n"},
		{NVLinkError, "CUDA error: uncorrectable NVLink error detected during the execution\n"},
		{OutOfHostMemory, "RuntimeError: DefaultCPUAllocator: can't allocate memory: you tried to allocate 8 bytes.\n"},
		{WorkerKilled, torchrun + killed},
		{PortTaken, "torch.distributed.DistNetworkError: The server socket has failed to listen. port: 29500, name: EADDRINUSE\n"},
		{PortTaken, trace + "OSError: [Errno 98] Address already in use\n"},
	} {
		if got := SymptomOf(c.output); got != c.want {
			t.Errorf("got %q, want %q, of:\n%s", got, c.want, c.output)
		}
	}
}
