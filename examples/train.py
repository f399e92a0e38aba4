"""Data-parallel training as torchrun would start it:  muster --torch -H a,b python3 train.py"""

import os

import torch
import torch.distributed as dist


def main() -> None:
    on_gpu = torch.cuda.is_available()
    if on_gpu:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl" if on_gpu else "gloo")
    device = "cuda" if on_gpu else "cpu"
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1, bias=False).to(device))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.2)

    # Each rank's data has another slope, so only together do they find the mean.
    inputs = torch.ones(1, 1, device=device)
    for _ in range(30):
        optimizer.zero_grad()
        (model(inputs) - dist.get_rank()).square().sum().backward()
        optimizer.step()
    print(f"rank {dist.get_rank()} of {dist.get_world_size()}: {model.module.weight.item():.2f}")
    dist.barrier()


if __name__ == "__main__":
    main()
