"""HDR video as an ordinary screen shows it. The curves are those of ITU-R BT.2100.

FFmpeg's scaler takes seconds to set up for this, and then either clips the highlights or dims the rest.
"""

import cv2
import numpy as np

_WHITE_NITS = 203  # of paper, by BT.2408
_KNEE = 0.8  # of that white: all that is brighter shares the rest of the range
_SDR_GAMMA = 2.4
_BT2020_LUMINANCE = np.array([[0.2627, 0.6780, 0.0593]])
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)
_SIGNALS = np.linspace(0, 1, 2**16, dtype=np.float32)


def pq_nits(pixels: np.ndarray) -> np.ndarray:
    """(H, W, 3) uint16 -> the light of each channel."""
    root = _SIGNALS ** (1 / 78.84375)
    nits = 10_000 * ((root - 0.8359375).clip(min=0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
    return nits.take(pixels)


def hlg_nits(pixels: np.ndarray) -> np.ndarray:
    """As `pq_nits`, on a screen of 1,000 nits."""
    highlights = (np.exp((_SIGNALS - 0.55991073) / 0.17883277) + 0.28466892) / 12
    scene = np.where(_SIGNALS > 0.5, highlights, _SIGNALS**2 / 3).take(pixels)
    return scene * (1000 * cv2.transform(scene, _BT2020_LUMINANCE) ** 0.2)[..., None]


def tone_mapped(nits: np.ndarray) -> np.ndarray:
    """(H, W, 3) float32 light in BT.2020's primaries -> uint8 RGB."""
    light = cv2.transform(nits, _BT2020_TO_BT709 / _WHITE_NITS)
    below = light.clip(0, _KNEE)
    excess = (light - _KNEE).clip(min=0)
    shown = below + excess / (1 + excess / (1 - _KNEE))
    return cv2.convertScaleAbs(shown ** (1 / _SDR_GAMMA), alpha=255)
