"""Training steps of a small transformer in PyTorch. Prints seconds per step.

With the argument `profiler`, torch.profiler records them.
"""

import contextlib
import sys
import time

import torch

STEPS = 150

layer = torch.nn.TransformerEncoderLayer(512, 8, 2048, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 6).cuda()
optimiser, batch = torch.optim.AdamW(model.parameters()), torch.randn(16, 128, 512, device="cuda")


def seconds_per_step(steps: int) -> float:
    start = time.perf_counter()
    for _ in range(steps):
        optimiser.zero_grad()
        model(batch).square().mean().backward()
        optimiser.step()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / steps


with torch.profiler.profile() if "profiler" in sys.argv else contextlib.nullcontext():
    seconds_per_step(20)
    print(f"{seconds_per_step(STEPS):.9f}")
