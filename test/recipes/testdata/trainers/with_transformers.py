"""What the Hugging Face recipe needs. The test appends the recipe."""

import moments

import io
import os
import sys
from pathlib import Path

import torch
from transformers import Trainer, TrainingArguments
from transformers.trainer_callback import DefaultFlowCallback

STEPS = moments.STEPS


class Model(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def forward(self, vector: torch.Tensor) -> dict[str, torch.Tensor]:
        return {"loss": self.layer(vector).square().mean()}


def end_step(self, args, state, control, end_step=DefaultFlowCallback.on_step_end, **kwargs):
    moments.stepped(state.global_step)
    return end_step(self, args, state, control, **kwargs)


def save_slowly(state: object, path: str, save=torch.save) -> None:
    content = io.BytesIO()
    save(state, content)
    moments.write_in_halves(path, content.getvalue())


DefaultFlowCallback.on_step_end = end_step
torch.save = save_slowly
model = Model()
data = [{"vector": vector} for vector in torch.randn(240, 4)]
