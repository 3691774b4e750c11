"""Label every pixel of a photo or video as a known object, background stuff, or an unknown object."""

import importlib
import os
from typing import TYPE_CHECKING, Any

# The Hub's client reads this when it is first imported.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from wildseg.classes import Category, ClassTable
    from wildseg.datasets.checking import check
    from wildseg.discovery.discover import discover
    from wildseg.discovery.review import review
    from wildseg.discovery.teach import teach
    from wildseg.engine.export import export
    from wildseg.errors import WildsegError
    from wildseg.evidence import Objects, PixelProbs
    from wildseg.metrics.evaluation import evaluate
    from wildseg.recycling.run import recycle
    from wildseg.scene import Scene, Segment
    from wildseg.segmenting.ensembling import ensemble
    from wildseg.segmenting.model import Model, download, load
    from wildseg.segmenting.run import segment
    from wildseg.training.run import train

__version__ = "0.1.0"
__all__ = [
    "Category", "ClassTable", "Model", "Objects", "PixelProbs", "Scene", "Segment", "WildsegError",
    "check", "discover", "download", "ensemble", "evaluate", "export", "load", "recycle", "review",
    "segment", "teach", "train",
]  # fmt: skip

# Imported on first use, because torch takes seconds.
_MODULES = {
    "Category": "classes",
    "ClassTable": "classes",
    "Model": "segmenting.model",
    "Objects": "evidence",
    "PixelProbs": "evidence",
    "Scene": "scene",
    "Segment": "scene",
    "WildsegError": "errors",
    "check": "datasets.checking",
    "discover": "discovery.discover",
    "download": "segmenting.model",
    "export": "engine.export",
    "ensemble": "segmenting.ensembling",
    "evaluate": "metrics.evaluation",
    "load": "segmenting.model",
    "recycle": "recycling.run",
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
