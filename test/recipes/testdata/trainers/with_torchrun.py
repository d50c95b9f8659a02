"""What the recipe for saving under torchrun needs. The test appends the recipe."""

import moments

import io
import itertools
import os
import signal
from typing import Iterator

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler


class Trainer:
    def __init__(self) -> None:
        self.model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
        self.optimizer = torch.optim.SGD(self.model.parameters())
        self.step = 0
        if os.path.exists("checkpoint.pt"):
            self.step, weights = torch.load("checkpoint.pt")
            self.model.load_state_dict(weights)

    def learn(self, batch: torch.Tensor) -> None:
        self.optimizer.zero_grad()
        self.model(batch).square().mean().backward()
        self.optimizer.step()
        self.step += 1
        if dist.get_rank() == 0:
            moments.stepped(self.step)
        if self.step % 100 == 0:
            self.save()

    def save(self) -> None:
        if dist.get_rank() == 0:
            content = io.BytesIO()
            torch.save((self.step, self.model.state_dict()), content)
            moments.write_in_halves("checkpoint.new", content.getvalue())
            os.replace("checkpoint.new", "checkpoint.pt")


def endless(loader: DataLoader) -> Iterator[torch.Tensor]:
    return itertools.chain.from_iterable(itertools.repeat(loader))


dist.init_process_group("gloo")
device = torch.device("cpu")
data = torch.randn(240, 4)
sampler = DistributedSampler(data)
trainer = Trainer()
last_step = moments.STEPS
