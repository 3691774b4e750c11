"""Find weights on disk, and download them only if they are not there."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path

from wildseg.support.errors import WildsegError

log = logging.getLogger(__name__)

CONFIG_FILE = "config.json"
WEIGHTS_FILE = "model.safetensors"

# What these ids mean when they name no commit, as in recipes and in models of format version 1.
_COMMITS = {
    "facebook/detr-resnet-50": "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/sam2.1-hiera-tiny": "de431c4043854a71d8101e17995dfe596bf101a5",
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/vit_small_patch16_224.augreg_in21k": "e92009a28e352478c6e975418e05faa03b337559",
}


def pinned(name: str) -> str:
    """A Hub id as `id@commit`, whose weights cannot change. A folder stays as it is."""
    if "@" in name or Path(name).is_dir():
        return name
    return f"{name}@{_COMMITS.get(name) or fetch(name, [CONFIG_FILE]).name}"


def fetch(name: str, *file_sets: Sequence[str]) -> Path:
    """The folder that holds the first available set of files for `name`: a folder, `id` or `id@commit`."""
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import file_exists, hf_hub_download, try_to_load_from_cache

    repo, _, commit = name.partition("@")
    revision = commit or _COMMITS.get(repo)
    try:
        for files in file_sets:
            paths = [try_to_load_from_cache(repo, file, revision=revision) for file in files]
            if all(isinstance(path, str) for path in paths):
                return Path(str(paths[0])).parent
        # Asked once first: with no network, a download would retry noisily for half a minute.
        files = next((files for files in file_sets if file_exists(repo, files[0], revision=revision)), ())
        if not files:
            raise FileNotFoundError(name)
        planned = [hf_hub_download(repo, file, revision=revision, dry_run=True) for file in files]
        size = sum(file.file_size or 0 for file in planned if file.will_download)
        log.info("Downloading %s (%s MB)", repo, f"{math.ceil(size / 1e6):,}")
        downloaded = [hf_hub_download(repo, file, revision=revision) for file in files]
        return Path(downloaded[0]).parent
    except Exception as error:  # the Hub's client raises its own errors and those of its HTTP library
        command = f"hf download {repo}" + (f" --revision {revision}" if revision else "")
        raise WildsegError(
            f"the weights {repo} are not on this machine and could not be downloaded "
            f"({type(error).__name__}); check the name, or run `{command}` where there is "
            "a network and copy ~/.cache/huggingface here"
        ) from error
