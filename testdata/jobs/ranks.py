"""A torchrun rank with DataLoader workers. Each process adds its PID to "up"."""

import os
import signal
import time

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, TensorDataset

LIFETIME = 120


def report(_worker: int = 0) -> None:
    signal.alarm(LIFETIME)
    with open("up", "a") as up:
        print(os.getpid(), file=up)


dist.init_process_group("gloo")
loader = DataLoader(TensorDataset(torch.ones(64, 4)), num_workers=2, persistent_workers=True, worker_init_fn=report)
report()
while True:
    for (batch,) in loader:
        dist.all_reduce(batch)
        time.sleep(0.2)
