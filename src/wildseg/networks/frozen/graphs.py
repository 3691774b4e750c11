"""The graphs of the frozen helpers."""

import tomllib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wildseg.core.classes import Category
from wildseg.media.crops import CLASSIFIER_SIDE, CROP_SIDE
from wildseg.runtime.graph import IMAGE, Graph, Input, Runner, Weights, later
from wildseg.support.hub import pinned

TEXT_TOKENS = 64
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
    return _crop_graph("describer", "describer:Describer", name, CROP_SIDE, "embeddings")


def classifier_graph(name: str) -> Graph:
    return _crop_graph("classifier", "classifier:Classifier", name, CLASSIFIER_SIDE, "probs")


def crop_encoder_graph(name: str) -> Graph:
    return _crop_graph("crop-encoder", "siglip:CropEncoder", name, CLASSIFIER_SIDE, "embeddings")


def text_encoder_graph(name: str) -> Graph:
    weights = Weights(later("wildseg.networks.frozen.siglip:TextEncoder", name), (name,))
    tokens = Input((), np.ones((1, TEXT_TOKENS), np.int64))
    return Graph("text-encoder", weights, {"tokens": tokens}, ("embeddings",))


def run_on_crops(runner: Runner, crops: np.ndarray, output: str) -> np.ndarray:
    """(N, s, s, 3) uint8 -> (N, ...), for N above 0."""
    batches = np.split(crops, range(runner.batch_size, len(crops), runner.batch_size))
    return np.concatenate([runner({"crops": batch})[output] for batch in batches])


def _crop_graph(name: str, module_class: str, part: str, side: int, output: str) -> Graph:
    weights = Weights(later(f"wildseg.networks.frozen.{module_class}", part), (part,))
    crops = Input((0,), np.zeros((2, side, side, 3), np.uint8))
    return Graph(name, weights, {"crops": crops}, (output,), precision="bfloat16", is_rarely_run=True)
