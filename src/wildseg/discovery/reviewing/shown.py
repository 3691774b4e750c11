"""A scene as the page gets it. The page draws the overlay, so that corrections show at once."""

import base64
from typing import Any

import cv2
import numpy as np

from wildseg.core.scene import Scene
from wildseg.core.segment import Segment, measure
from wildseg.discovery.reviewing.outlines import traced
from wildseg.discovery.reviewing.sources import fitted_wh


def shown(scene: Scene, image: np.ndarray | None, side: int) -> dict[str, Any]:
    """Outlines are traced on a map of at most `side` pixels."""
    height, width = scene.ids.shape
    segments = sorted(scene.segments, key=lambda segment: segment.id)  # so a video's list holds still
    ids = cv2.resize(scene.ids, fitted_wh((height, width), side), interpolation=cv2.INTER_NEAREST_EXACT)
    scale_xy = np.divide((width, height), ids.shape[::-1])

    def described(segment: Segment, on_map: Segment) -> dict[str, Any]:
        left, top, right, bottom = map(int, on_map.xyxy)
        mask = ids[top:bottom, left:right] == segment.id
        return {
            "id": segment.id,
            "name": segment.name,
            "isThing": segment.isthing,
            "score": segment.score,
            "guess": segment.guess,
            "box": segment.bbox,
            "rings": traced(mask, scale_xy, (left, top)) if on_map.area else [],
        }

    return {
        "width": width,
        "height": height,
        "photo": None if image is None else _data_url(image),
        "segments": list(map(described, segments, measure(segments, ids), strict=True)),
    }


def _data_url(image: np.ndarray) -> str:
    _, encoded = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 88])
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.tobytes()).decode()}"
