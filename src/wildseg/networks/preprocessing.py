"""How a checkpoint in transformers' format wants its images."""

from typing import Any

from wildseg.support.errors import WildsegError
from wildseg.support.files import read_json
from wildseg.support.hub import CONFIG_FILE, WEIGHTS_FILE, fetch

PROCESSOR_FILE = "preprocessor_config.json"
CHECKPOINT_FILES = ((PROCESSOR_FILE, CONFIG_FILE, WEIGHTS_FILE), (CONFIG_FILE, WEIGHTS_FILE))


def processor_settings(checkpoint: str) -> dict[str, Any]:
    """Empty if it was saved without its image processor."""
    path = fetch(checkpoint, *CHECKPOINT_FILES) / PROCESSOR_FILE
    settings = read_json(path) if path.exists() else {}
    if not isinstance(settings, dict):
        raise WildsegError(f"{path}: not the settings of an image processor")
    return settings
