"""Find weights on disk, and download them only if they are not there."""

import logging
from collections.abc import Sequence
from pathlib import Path

from wildseg.errors import WildsegError

log = logging.getLogger(__name__)


def fetch(name: str, *file_sets: Sequence[str]) -> Path:
    """The folder that holds the first available set of files for `name`, itself a folder or a Hub id."""
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import file_exists, hf_hub_download, try_to_load_from_cache

    try:
        for files in file_sets:
            paths = [try_to_load_from_cache(name, file) for file in files]
            if all(isinstance(path, str) for path in paths):
                return Path(str(paths[0])).parent
        # Asked once first: with no network, a download would retry noisily for half a minute.
        files = next((files for files in file_sets if file_exists(name, files[0])), ())
        if not files:
            raise FileNotFoundError(name)
        log.info("Downloading %s", name)
        downloaded = [hf_hub_download(name, file) for file in files]
        return Path(downloaded[0]).parent
    except Exception as error:  # the Hub's client raises its own errors and those of its HTTP library
        raise WildsegError(
            f"the weights {name} are not on this machine and could not be downloaded "
            f"({type(error).__name__}); check the name, or run `hf download {name}` where there is "
            "a network and copy ~/.cache/huggingface here"
        ) from error
