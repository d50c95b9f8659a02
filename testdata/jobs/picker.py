"""A picker as people write them, for comparison: choose, run, look again."""

import os
import subprocess
import sys

import pynvml

pynvml.nvmlInit()
gpus = [pynvml.nvmlDeviceGetHandleByIndex(i) for i in range(pynvml.nvmlDeviceGetCount())]


def free_memory() -> list[int]:
    for gpu in gpus:
        pynvml.nvmlDeviceGetComputeRunningProcesses(gpu)
    return [pynvml.nvmlDeviceGetMemoryInfo(gpu).free for gpu in gpus]


free = free_memory()
status = subprocess.call(sys.argv[1:], env={**os.environ, "CUDA_VISIBLE_DEVICES": str(free.index(max(free)))})
free_memory()
sys.exit(status)
