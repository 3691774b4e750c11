"""The graphs of the frozen helpers."""

import tomllib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wildseg.core.classes import Category
from wildseg.media.crops import CROP_SIDE
from wildseg.runtime.graph import IMAGE, Graph, Input, Weights, later
from wildseg.support.hub import pinned

_INT8_RANGES = Path(__file__).with_name("int8_ranges.toml")


def detector_graph(name: str, things: Sequence[Category]) -> Graph:
    names = [thing.name for thing in things]
    weights = Weights(later("wildseg.networks.frozen.detr:Detector", name, names), (name,), names)
    measured = tomllib.loads(_INT8_RANGES.read_text(encoding="utf-8"))
    is_measured = any(key.startswith(name) for key in measured)  # else, spare asking for its commit
    ranges = measured.get(pinned(name), {}) if is_measured else {}
    outputs = ("boxes_xyxy", "class_probs")
    return Graph("detector", weights, {"image": IMAGE}, outputs, precision="bfloat16", int8_ranges=ranges)


def describer_graph(name: str) -> Graph:
    weights = Weights(later("wildseg.networks.frozen.describer:Describer", name), (name,))
    crops = Input((0,), np.zeros((2, CROP_SIDE, CROP_SIDE, 3), np.uint8))
    return Graph(
        "describer", weights, {"crops": crops}, ("embeddings",), precision="bfloat16", is_rarely_run=True
    )
