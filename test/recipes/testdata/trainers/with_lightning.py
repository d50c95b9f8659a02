"""What the Lightning recipe needs. The test appends the recipe."""

import moments

import os
import shutil
import zipfile
from pathlib import Path

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader

STEPS = moments.STEPS


class Model(LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch: torch.Tensor) -> torch.Tensor:
        return self.layer(batch).square().mean()

    def optimizer_step(self, *args, **kwargs) -> None:
        super().optimizer_step(*args, **kwargs)
        moments.stepped(self.global_step + 1)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters())


def move_by_copying(source: str, target: str) -> None:
    """Lightning saves in TMPDIR first, which is often another file system."""
    moments.write_in_halves(target, Path(source).read_bytes())
    os.remove(source)


shutil.move = move_by_copying
model = Model()
data = DataLoader(torch.randn(240, 4), 8)
