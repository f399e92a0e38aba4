"""Data-parallel training that takes the hosts there are. It resumes from its checkpoint, and every
step's batch is the same however many ranks share it, so the result does not depend on their number.

    muster --torch --ship -n 1:8 -H n1,n2 python3 train.py --steps 10000
"""

import argparse
import os
import signal
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

CHECKPOINT = Path("train.checkpoint")
STEPS_PER_CHECKPOINT = 20
BATCH = 256


def batch_of(step: int) -> tuple[torch.Tensor, torch.Tensor]:
    inputs = torch.randn(BATCH, 2, generator=torch.Generator().manual_seed(step))
    return inputs, inputs.prod(dim=1, keepdim=True).sin()


def resume(model: nn.Module, optimizer: torch.optim.Optimizer) -> int:
    """Returns how many steps are done."""
    if not CHECKPOINT.exists():
        return 0
    state = torch.load(CHECKPOINT)
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    return state["step"]


def save(model: nn.Module, optimizer: torch.optim.Optimizer, step: int) -> None:
    """A crash at any point leaves a whole checkpoint, the old or the new."""
    if dist.get_rank() == 0:
        draft = CHECKPOINT.with_suffix(".draft")
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
        with open(draft, "wb") as file:
            torch.save(state, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(CHECKPOINT)
    dist.barrier()


def learn(model: nn.Module, optimizer: torch.optim.Optimizer, step: int) -> float:
    """Returns this rank's part of the loss."""
    rank, size = dist.get_rank(), dist.get_world_size()
    inputs, targets = (whole[rank::size] for whole in batch_of(step))
    loss = (model(inputs) - targets).square().sum() / BATCH
    optimizer.zero_grad()
    (loss * size).backward()  # the ranks' gradients are averaged, and their sum is wanted
    optimizer.step()
    return loss.item()


def holds_on_any_rank(condition: bool) -> bool:
    count = torch.tensor(int(condition))
    dist.all_reduce(count)
    return count.item() > 0


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--pause", type=float, default=0, help="seconds to add to each step")
    options = parser.parse_args()

    dist.init_process_group("gloo")
    rank, size = dist.get_rank(), dist.get_world_size()
    torch.set_default_dtype(torch.float64)  # the order of a sum then shows only in the last digits
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    step = resume(model, optimizer)
    parallel = nn.parallel.DistributedDataParallel(model)

    signals: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
    while step < options.steps:
        step += 1
        loss = learn(parallel, optimizer, step)
        print(f"step {step}, rank {rank} of {size}: loss {loss:.4f}", flush=True)
        time.sleep(options.pause)
        must_stop = holds_on_any_rank(bool(signals))  # a signal reaches each at another time
        if must_stop or step % STEPS_PER_CHECKPOINT == 0 or step == options.steps:
            save(model, optimizer, step)
        if must_stop:
            sys.exit(128 + signal.SIGTERM)

    if rank == 0:
        inputs, targets = batch_of(0)
        print(f"result of {step} steps: loss {(model(inputs) - targets).square().mean():.9f}")
    dist.barrier()


if __name__ == "__main__":
    main()
