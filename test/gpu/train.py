"""A small PyTorch training for torchrun, which saves on SIGTERM and resumes.

    torchrun --standalone --nproc-per-node=2 train.py LAST_STEP

It uses GPUs if it sees any, and keeps checkpoint.pt in the current directory.
"""

from __future__ import annotations

import itertools
import os
import signal
import sys
import time
from typing import Iterator

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, Dataset, DistributedSampler

CHECKPOINT = "checkpoint.pt"
LIFETIME_SECONDS = 900

Batch = tuple[torch.Tensor, torch.Tensor]


class Sums(Dataset[Batch]):
    """Random vectors with their sums, as slow to read as a disk."""

    def __len__(self) -> int:
        return 4096

    def __getitem__(self, index: int) -> Batch:
        time.sleep(0.02)
        vector = torch.randn(16, generator=torch.Generator().manual_seed(index))
        return vector, vector.sum(0, keepdim=True)


def ignore_sigterm(_worker: int) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)


def endless(loader: DataLoader[Batch]) -> Iterator[Batch]:
    return itertools.chain.from_iterable(itertools.repeat(loader))


class Trainer:
    def __init__(self, device: torch.device) -> None:
        self.device = device
        layers = nn.Sequential(nn.Linear(16, 64), nn.ReLU(), nn.Linear(64, 1))
        self.model = nn.parallel.DistributedDataParallel(layers.to(device))
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.01, momentum=0.5)
        self.step = 0

    def learn(self, batch: Batch) -> None:
        vectors, sums = (tensor.to(self.device) for tensor in batch)
        loss = nn.functional.mse_loss(self.model(vectors), sums)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        self.step += 1
        if self.step % 10 == 0:
            say(f"step {self.step}, loss {loss.item():.3f}")

    def describe(self) -> str:
        weights = sum(parameter.sum().item() for parameter in self.model.parameters())
        return f"step {self.step} with weights {weights:.6f}"

    def save(self) -> None:
        if dist.get_rank() == 0:
            state = {"model": self.model.state_dict(), "optimizer": self.optimizer.state_dict(), "step": self.step}
            torch.save(state, CHECKPOINT + ".new")
            os.replace(CHECKPOINT + ".new", CHECKPOINT)
        say(f"saved {self.describe()}")

    def resume(self) -> None:
        state = torch.load(CHECKPOINT, map_location=self.device)
        self.model.load_state_dict(state["model"])
        self.optimizer.load_state_dict(state["optimizer"])
        self.step = state["step"]
        say(f"resumed {self.describe()}")


def say(line: str) -> None:
    if dist.get_rank() == 0:
        print(line, flush=True)


def train(trainer: Trainer, device: torch.device, last_step: int) -> None:
    data = Sums()
    sampler = DistributedSampler(data)

    # The recipe for saving on SIGTERM quotes this function.
    sigterms = []
    signal.signal(signal.SIGTERM, lambda number, _frame: sigterms.append(number))
    loader = DataLoader(data, 8, sampler=sampler, num_workers=2, persistent_workers=True, worker_init_fn=ignore_sigterm)
    for batch in endless(loader):
        trainer.learn(batch)
        stop = torch.tensor(len(sigterms), device=device)
        dist.all_reduce(stop)
        if stop or trainer.step >= last_step:
            break
    trainer.save()
    del loader


def main() -> None:
    signal.alarm(LIFETIME_SECONDS)
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    trainer = Trainer(device)
    if os.path.exists(CHECKPOINT):
        trainer.resume()
    train(trainer, device, int(sys.argv[1]))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
