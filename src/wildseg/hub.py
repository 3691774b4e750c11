"""Find weights on disk, and download them only if they are not there."""

import logging
from collections.abc import Sequence
from pathlib import Path

from wildseg.errors import WildsegError

log = logging.getLogger(__name__)


def fetch(name: str, files: Sequence[str]) -> Path:
    """The folder that holds `files` for `name`, itself a folder or a Hub id."""
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache

    try:
        paths = [try_to_load_from_cache(name, file) for file in files]
        if not all(isinstance(path, str) for path in paths):
            # Asked once first: with no network, a download would retry noisily for half a minute.
            get_hf_file_metadata(hf_hub_url(name, files[0]))
            log.info("Downloading %s", name)
            paths = [hf_hub_download(name, file) for file in files]
    except Exception as error:  # the Hub's client raises its own errors and those of its HTTP library
        raise WildsegError(
            f"the weights {name} are not on this machine and could not be downloaded "
            f"({type(error).__name__}); check the name, or run `hf download {name}` where there is "
            "a network and copy ~/.cache/huggingface here"
        ) from error
    return Path(str(paths[0])).parent
