"""A small PyTorch training that can be displaced at any step, and ends with the same weights.

It prints their digest. So that a test can choose its moment, it waits for SIGTERM at
step N while there is a file pause.N.
"""

from __future__ import annotations

import hashlib
import os
import signal
import sys
import time

import torch
from torch import nn

STEPS = 60
LIFETIME_SECONDS = 600

signal.alarm(LIFETIME_SECONDS)
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(16, 64), nn.ReLU(), nn.Dropout(0.1), nn.Linear(64, 1))
optimizer = torch.optim.Adam(model.parameters())


def learn(step: int) -> None:
    vectors = torch.randn(8, 16)
    loss = nn.functional.mse_loss(model(vectors), vectors.sum(1, keepdim=True))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step}", flush=True)
    while os.path.exists(f"pause.{step}") and not sigterms:
        time.sleep(0.01)


# The recipe starts here.
step = 0
if os.path.exists("checkpoint.pt"):
    state = torch.load("checkpoint.pt")
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    torch.set_rng_state(state["random"])
    step = state["step"]
sigterms: list[int] = []
signal.signal(signal.SIGTERM, lambda number, _frame: sigterms.append(number))
while step < STEPS and not sigterms:
    learn(step)
    step += 1
state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "random": torch.get_rng_state(), "step": step}
torch.save(state, "checkpoint.new")
os.replace("checkpoint.new", "checkpoint.pt")
if step < STEPS:
    sys.exit(143)
# The recipe ends here.

weights = [parameter.tolist() for parameter in model.parameters()]
print("weights", hashlib.sha256(repr(weights).encode()).hexdigest())
