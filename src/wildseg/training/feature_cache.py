"""A frozen trunk's features on disk, within a bound."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from wildseg.files import atomic, digest, stamp
from wildseg.inference.box_reader import BoxReading
from wildseg.inference.reader import Reader, Reading
from wildseg.inference.torch_reader import TorchBoxReader
from wildseg.inference.views import ImageView
from wildseg.media.images import read_image, upright_size_hw
from wildseg.networks.inputs import resized
from wildseg.networks.panoptic_fpn import Features


class FeatureCache:
    """Fills as images are first met and evicts nothing: epochs are shuffled, so no entry is likelier.

    Images that do not fit are computed each time. The bound shrinks to half of the free disk.
    """

    def __init__(self, folder: Path, max_bytes: float, *, writers: int = 1) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        used = sum(path.stat().st_size for path in folder.glob("*.features"))
        self._room = min(max_bytes - used, shutil.disk_usage(folder).free / 2) / writers

    def features(
        self, reader: TorchBoxReader, image_path: Path, size_hw: tuple[int, int], mirrored: bool = False
    ) -> Features:
        key = digest(reader.config.backbone, reader.config.detail, stamp(image_path), size_hw, mirrored)
        view = ImageView(is_mirrored=mirrored)
        features = self.get(
            key, lambda: compact(reader.trunk(resized(view.of(read_image(image_path)), size_hw)))
        )
        return {name: features[name].to(reader.device) for name in reader.network.feature_names}

    def get(self, key: str, compute: Callable[[], Features]) -> Features:
        path = self.folder / f"{key}.features"
        with suppress(OSError, SafetensorError):  # absent or damaged
            return load_file(path)
        features = compute()
        size = sum(maps.nbytes for maps in features.values()) + 1024
        if size <= self._room:
            self._room -= size
            try:
                with atomic(path) as scratch:
                    save_file(features, scratch)
            except OSError, SafetensorError:  # a full disk only ends the caching
                self._room = 0
        return features


def compact(features: Features) -> Features:
    return {name: maps.to(torch.bfloat16) for name, maps in features.items()}


def cached_reading(reader: Reader, image_path: Path, view: ImageView, cache: FeatureCache | None) -> Reading:
    """Through the cache, if there is one and the network has a frozen trunk."""
    if not cache or not isinstance(reader, TorchBoxReader) or reader.config.architecture != "quick":
        return reader.read(view.of(read_image(image_path)), view.scale)
    size_hw = reader.config.size.fit_hw(upright_size_hw(image_path), view.scale)
    detections = (
        reader.detect(view.of(read_image(image_path)), view.scale) if "detector" in reader.graphs else None
    )
    features = cache.features(reader, image_path, size_hw, view.is_mirrored)
    return BoxReading(reader, list(features.values()), size_hw, detections)
