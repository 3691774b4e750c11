"""The processes that torchrun started, working on one job."""

import atexit
import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

_PATIENCE = timedelta(days=7)  # one process may score alone, or have a far longer video than the rest


@dataclass(frozen=True)
class Team:
    """By default, one process on its own."""

    rank: int = 0
    size: int = 1

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    def own[T](self, items: Sequence[T]) -> list[T]:
        return list(items[self.rank :: self.size])

    def gathered[T](self, value: T) -> list[T]:
        """Every process's value, by rank. It waits for them all."""
        if self.size == 1:
            return [value]
        from torch import distributed

        values: list[Any] = [None] * self.size
        distributed.all_gather_object(values, value)
        return values

    def joined[T](self, items: list[T]) -> list[T]:
        return [item for part in self.gathered(items) for item in part]

    def agreed[T](self, value: T) -> T:
        """The first process's value."""
        return self.gathered(value)[0]

    def wait(self) -> None:
        self.gathered(None)


def join_team() -> Team:
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return Team()
    import torch
    from torch import distributed

    if not distributed.is_initialized():
        gpus = torch.cuda.device_count()
        if gpus:
            torch.cuda.set_device(own_gpu(gpus))
        # NCCL is for gradients alone, and refuses a GPU that processes share.
        has_nccl = distributed.is_nccl_available() and gpus >= int(os.environ["LOCAL_WORLD_SIZE"])
        distributed.init_process_group("cpu:gloo,cuda:nccl" if has_nccl else "gloo", timeout=_PATIENCE)
        atexit.register(distributed.destroy_process_group)
    return Team(distributed.get_rank(), distributed.get_world_size())


def own_gpu(gpus: int) -> int:
    return int(os.environ.get("LOCAL_RANK", 0)) % gpus
