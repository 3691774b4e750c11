"""A loaded model."""

from dataclasses import replace
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from wildseg.errors import WildsegError, reason
from wildseg.files import PathLike
from wildseg.inference.merge import merge
from wildseg.inference.reading import Reader
from wildseg.inference.store import DEFAULT_MODEL, WEIGHTS_FILE, ModelSpec, find_model, read_spec
from wildseg.media.images import ImageSource, read_image
from wildseg.networks.build import build_network
from wildseg.networks.detr import Detector
from wildseg.networks.inputs import choose_device
from wildseg.scene import Scene


class Model:
    """Get one from `wildseg.load`."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        spec = read_spec(folder)
        self.folder, self.classes, self.thresholds = folder, spec.classes, spec.thresholds
        with torch.random.fork_rng(devices=[]):  # loading must not move the caller's random stream
            self.reader = build_reader(spec, device)
        try:
            self.reader.network.eval().load_state_dict(load_file(folder / WEIGHTS_FILE))
        except (OSError, SafetensorError, RuntimeError) as error:
            raise WildsegError(f"{folder / WEIGHTS_FILE}: cannot be loaded ({reason(error)})") from error

    def segment(self, image: ImageSource, *, known_only: bool = False, complete: bool = False) -> Scene:
        """Label every pixel of a file, a PIL image, or an (H, W, 3) uint8 RGB array.

        With `known_only`, what would be an unknown object stays void. With `complete`, all that is no known
        object gets its likeliest stuff class, as semantic benchmarks expect.
        """
        photo, thresholds = read_image(image), self.thresholds
        reading = self.reader.read(photo)
        pixels = reading.pixels.stuff_only() if complete else reading.pixels
        if known_only or complete:
            thresholds = replace(thresholds, objectness=1.0)
        if complete:
            thresholds = replace(thresholds, stuff_score=0, stuff_pixels=0, stuff_share=0)
        objects = reading.objects(reading.candidates(), thresholds)
        return replace(merge(pixels, objects, self.classes, thresholds, photo.shape[:2]), image=photo)

    def __repr__(self) -> str:
        return f"<wildseg.Model {self.folder.name}: {len(self.classes.known)} known classes>"


def load(model: PathLike = DEFAULT_MODEL, *, device: str | None = None) -> Model:
    """Load a built-in model, a model folder or a Hub id. The device is CUDA if there is one."""
    return Model(find_model(model), choose_device(device))


def build_reader(spec: ModelSpec, device: torch.device) -> Reader:
    """The pretrained parts, with untrained heads."""
    config = spec.network
    trunk, network = build_network(config, spec.classes, spec.method.extra_classes, device)
    detector = Detector(config.detector, spec.classes.things, device) if config.detector else None
    return Reader(trunk, network, detector, config, spec.method.name, spec.classes, device)
