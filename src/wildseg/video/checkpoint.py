"""A key frame on disk, from which an interrupted video continues with its ids."""

import json
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from wildseg.core.classes import Category
from wildseg.core.segment import Segment
from wildseg.support.files import atomic
from wildseg.video.key_frames import KeyFrame
from wildseg.video.tracking import Track


def save_key_frame(path: Path, key: KeyFrame, progress: dict[str, Any]) -> None:
    arrays: dict[str, Any] = {}

    def set_aside(array: np.ndarray) -> dict[str, str]:
        arrays[name := str(len(arrays))] = array
        return {"array": name}

    table = json.dumps({"key": asdict(key), "progress": progress}, default=set_aside)
    with atomic(path) as scratch, scratch.open("wb") as file:
        np.savez(file, table=np.frombuffer(table.encode(), np.uint8), **arrays)


def load_key_frame(path: Path) -> tuple[KeyFrame, dict[str, Any]] | None:
    """None if it is absent or damaged: the video then starts again."""
    try:
        with np.load(path) as stored:
            table = json.loads(
                stored["table"].tobytes(), object_hook=lambda t: stored[t["array"]] if "array" in t else t
            )
        key = table["key"]
        segments = tuple(
            Segment(**s | {"category": Category(**s["category"]), "bbox": tuple(s["bbox"])})
            for s in key["segments"]
        )
        tracks = [Track(**track) for track in key["tracks"]]
        return KeyFrame(**key | {"segments": segments, "tracks": tracks}), table["progress"]
    except OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile:
        return None
