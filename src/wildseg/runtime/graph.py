"""A graph: a pure function of named arrays. Every runtime reads this description, which needs no torch."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from wildseg.support.files import stamp
from wildseg.support.hub import WEIGHTS_FILE, pinned

if TYPE_CHECKING:
    from torch import nn

type Values = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Weights:
    """The torch module behind one or more graphs."""

    load: Callable[[], nn.Module]
    parts: tuple[str, ...] = ()  # the pretrained parts that it is made of
    detail: object = None  # all else that tells it from another; it needs a stable repr

    def identity(self) -> object:
        parts = [
            stamp(Path(part) / WEIGHTS_FILE) if Path(part).is_dir() else pinned(part) for part in self.parts
        ]
        return parts, self.detail


def later(module_class: str, *arguments: object) -> Callable[[], nn.Module]:
    """A `load` that imports its class, "module:name", only when it is called."""
    return lambda: pkgutil.resolve_name(module_class)(*arguments)


@dataclass(frozen=True, eq=False)
class Input:
    free_axes: tuple[int, ...] = ()
    example: np.ndarray | None = None  # for export; by default, an earlier graph's output of the same name


# (h, w, 3) uint8 RGB. The example needs padding, so that padding is exported.
IMAGE = Input((0, 1), np.zeros((187, 249, 3), np.uint8))


@dataclass(frozen=True, eq=False)
class Graph:
    """No graph may hand an input back as it is: OpenVINO would write there again on the next call."""

    name: str
    weights: Weights
    inputs: Mapping[str, Input]
    outputs: tuple[str, ...]
    entry: str = (
        "forward"  # the module's method: it takes the inputs by name, and gives a dict of the outputs
    )
    features: tuple[str, ...] = ()  # the outputs that only go into other graphs, and so stay on the device
    # "mixed" has box arithmetic, which needs float32. torch spares it op by op; OpenVINO, the whole graph.
    precision: Literal["mixed", "bfloat16"] = "mixed"
    int8_ranges: Mapping[str, float] = field(default_factory=dict)  # the top of these convolutions' inputs
    fuses_attention: bool = True
    is_rarely_run: bool = False
    file: Path | None = None  # an export, which stands in for the weights

    @property
    def is_frozen(self) -> bool:
        return bool(self.weights.parts)

    @property
    def is_frozen_pass(self) -> bool:
        """Such a graph sees a whole image and never changes. It also takes a batch, and is worth caching."""
        return self.is_frozen and "image" in self.inputs


class Runner(ABC):
    """A graph on some runtime."""

    batch_size = 1  # the number of images that `each` does best with

    @abstractmethod
    def __call__(self, values: Values) -> dict[str, Any]:
        """The outputs, which are the caller's to keep. Values that are not inputs are passed over."""

    def each(self, images: Iterable[np.ndarray]) -> Iterator[dict[str, Any]]:
        return map(self, ({"image": image} for image in images))


class LastImage(Runner):
    """A frozen pass that two callers make on the same image, one after the other."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._last: tuple[np.ndarray, dict[str, Any]] = (np.zeros(0), {})

    def __call__(self, values: Values) -> dict[str, Any]:
        last = self._last  # read once, since another thread may replace it
        if not np.array_equal(last[0], values["image"]):
            last = self._last = values["image"].copy(), self._runner(values)
        return dict(last[1])


type Runners = Mapping[str, Runner]
