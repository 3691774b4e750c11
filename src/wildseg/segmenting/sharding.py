"""One `segment` job, dealt out to the processes that torchrun started."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

T = TypeVar("T")

_PATIENCE = timedelta(days=7)  # one process may have a far longer video than the rest


@dataclass(frozen=True)
class Shard:
    rank: int = 0
    count: int = 1

    def own(self, items: Sequence[T]) -> list[T]:
        return list(items[self.rank :: self.count])

    def gathered(self, value: T) -> list[T]:
        """Every process's value, by rank. It waits for them all."""
        if self.count == 1:
            return [value]
        from torch import distributed

        values: list[Any] = [None] * self.count
        distributed.all_gather_object(values, value)
        return values


@contextmanager
def joined_shard(is_wanted: bool) -> Iterator[Shard]:
    if not is_wanted or "TORCHELASTIC_RUN_ID" not in os.environ:
        yield Shard()
        return
    import torch
    from torch import distributed

    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    if is_ours := not distributed.is_initialized():
        distributed.init_process_group("gloo", timeout=_PATIENCE)
    yield Shard(distributed.get_rank(), distributed.get_world_size())
    if is_ours:
        distributed.barrier()  # gloo can abort a process whose peer has gone
        distributed.destroy_process_group()
