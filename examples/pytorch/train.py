"""Data-parallel training that survives eviction, and ends with the weights of an undisturbed run.

    allot submit --workers 2 --gpu 1 --checkpoint -- python3 train.py
    allot submit --workers 2 --gpu 4 --checkpoint -- torchrun train.py

The parts marked 1, 2 and 3 are all that a script needs.
"""

import argparse
import os
import signal
import sys
import threading
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel


def batch(step: int, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """The data depends only on the step and the rank, so a resumed run sees what it would have seen."""
    generator = torch.Generator().manual_seed(step * dist.get_world_size() + dist.get_rank())
    inputs = torch.randn(64, 8, generator=generator)
    return inputs.to(device), inputs.sin().sum(dim=1, keepdim=True).to(device)


def train(steps: int, pause: float, output: Path) -> None:
    # 1. Note the notice. The work is saved between two steps, not in the handler.
    notice = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: notice.set())

    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    first = dist.get_rank() == 0
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1))
    model = DistributedDataParallel(network.to(device))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

    # 2. Resume, if an earlier run has saved.
    checkpoint, start = Path(os.environ["ALLOT_CHECKPOINT_DIR"], "state.pt"), 0
    if checkpoint.exists():
        state = torch.load(checkpoint, map_location=device)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        start = state["step"]
        print(f"resumed at step {start}", flush=True)

    for step in range(start, steps):
        # 3. The notice reaches the workers at different moments, so they agree on the step to stop at.
        stop = torch.tensor(int(notice.is_set()), device=device)
        dist.all_reduce(stop)
        if stop:
            if first:
                state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
                torch.save(state, checkpoint.with_suffix(".new"))
                checkpoint.with_suffix(".new").replace(checkpoint)  # A kill cannot leave half a file.
                print(f"saved at step {step}", flush=True)
            dist.barrier()
            sys.exit(1)

        inputs, targets = batch(step, device)
        loss = torch.nn.functional.mse_loss(model(inputs), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if first and step % 10 == 0:
            print(f"step {step}: loss {loss.item():.4f}", flush=True)
        time.sleep(pause)

    if first:
        torch.save(network.state_dict(), output)
    dist.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Trains a small network on made-up data.")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--pause", type=float, default=0.1, help="seconds after each step, to leave time for an eviction")
    parser.add_argument("--output", type=Path, default=Path("weights.pt"))
    options = parser.parse_args()
    train(options.steps, options.pause, options.output)
