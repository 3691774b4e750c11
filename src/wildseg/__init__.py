"""Label every pixel of a photo or video as a known object, background stuff, or an unknown object."""

import importlib
import os
from typing import TYPE_CHECKING, Any

# The Hub's client reads this when it is first imported.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from wildseg.core.classes import Category, ClassTable
    from wildseg.core.evidence import Objects, PixelProbs
    from wildseg.core.scene import Scene
    from wildseg.core.segment import Segment
    from wildseg.datasets.checking import check
    from wildseg.discovery.discover import discover
    from wildseg.discovery.find import find
    from wildseg.discovery.review import review
    from wildseg.discovery.teach import teach
    from wildseg.metrics.evaluation import evaluate
    from wildseg.model.export import export
    from wildseg.model.model import Model, download, load
    from wildseg.segmenting.ensembling import ensemble
    from wildseg.segmenting.run import segment
    from wildseg.support.errors import WildsegError
    from wildseg.training.recycling.run import recycle
    from wildseg.training.run import train

__version__ = "0.1.0"
__all__ = [
    "Category", "ClassTable", "Model", "Objects", "PixelProbs", "Scene", "Segment", "WildsegError",
    "check", "discover", "download", "ensemble", "evaluate", "export", "find", "load", "recycle",
    "review", "segment", "teach", "train",
]  # fmt: skip

# Imported on first use, because torch takes seconds.
_MODULES = {
    "Category": "core.classes",
    "ClassTable": "core.classes",
    "Model": "model.model",
    "Objects": "core.evidence",
    "PixelProbs": "core.evidence",
    "Scene": "core.scene",
    "Segment": "core.scene",
    "WildsegError": "support.errors",
    "check": "datasets.checking",
    "discover": "discovery.discover",
    "download": "model.model",
    "export": "model.export",
    "ensemble": "segmenting.ensembling",
    "evaluate": "metrics.evaluation",
    "find": "discovery.find",
    "load": "model.model",
    "recycle": "training.recycling.run",
    "review": "discovery.review",
    "teach": "discovery.teach",
    "segment": "segmenting.run",
    "train": "training.run",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'wildseg' has no attribute {name!r}")
    return getattr(importlib.import_module(f"wildseg.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
