"""A frozen trunk's features on disk, within a bound."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from wildseg.files import atomic, digest, stamp
from wildseg.networks.config import NetworkConfig
from wildseg.networks.panoptic_fpn import Features


class FeatureCache:
    """Fills as images are first met and evicts nothing: epochs are shuffled, so no entry is likelier.

    Images that do not fit are computed each time. The bound shrinks to half of the free disk.
    """

    def __init__(self, folder: Path, config: NetworkConfig, max_bytes: float, *, writers: int = 1) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self._trunk_key = (config.backbone, config.detail, config.size)
        used = sum(path.stat().st_size for path in folder.glob("*.features"))
        self._room = min(max_bytes - used, shutil.disk_usage(folder).free / 2) / writers

    def get(self, image_path: Path, compute: Callable[[], Features]) -> Features:
        path = self.folder / f"{digest(self._trunk_key, stamp(image_path))}.features"
        with suppress(OSError, SafetensorError):  # absent or damaged
            return load_file(path)
        features = compute()
        size = sum(maps.nbytes for maps in features.values()) + 1024
        if size <= self._room:
            self._room -= size
            try:
                with atomic(path) as scratch:
                    save_file(features, scratch)
            except (OSError, SafetensorError):  # a full disk only ends the caching
                self._room = 0
        return features
