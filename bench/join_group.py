"""The least that a distributed PyTorch job does."""

import torch.distributed

torch.distributed.init_process_group("gloo")
torch.distributed.barrier()
