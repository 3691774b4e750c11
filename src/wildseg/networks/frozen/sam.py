"""SAM 2.1 draws the masks of objects that a network has found, or that a user points at."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from wildseg.core.evidence import MASK_MARGIN, Objects
from wildseg.core.grids import WHOLE, stretch, stretch_mask
from wildseg.media.resizing import resize
from wildseg.networks.inputs import normalised
from wildseg.networks.pretrained import frozen, load_transformers
from wildseg.runtime.devices import autocast

_MASK_SIZE = 128
_PROMPTS_A_PASS = 8
_OWN_WEIGHT = 0.3  # of the network's mask, which knows better what COCO counts as part of an object


class SamRefiner:
    def __init__(self, name: str, device: torch.device) -> None:
        self._sam = frozen(load_transformers("Sam2Model", name)).to(device)
        self._device = device
        self._side: int = self._sam.config.prompt_encoder_config.image_size

    def refine(self, image: np.ndarray, objects: Objects) -> Objects:
        if not len(objects):
            return objects
        # The network's own boxes are better prompts than the extent of its masks.
        starts, ends = np.hsplit(objects.windows_xyxy, 2)
        inset = (ends - starts) * (1 - 1 / MASK_MARGIN) / 2
        boxes = np.hstack([starts + inset, ends - inset]).clip(0, 1)
        masks = [
            best_blend(logits, own, window)
            for logits, own, window in zip(
                self.logits(image, boxes),
                objects.mask_probs,
                objects.windows_xyxy,
                strict=True,
            )
        ]
        return replace(objects, mask_probs=np.stack(masks))

    @torch.no_grad()
    def logits(self, image: np.ndarray, boxes_xyxy: np.ndarray) -> np.ndarray:
        """(N, 3, h, w) over the whole image: three readings of each box, which is in shares of the image."""
        embeddings = self.embed(image)
        prompts = self._in_pixels(boxes_xyxy)
        with autocast(self._device):
            masks = [
                self._sam(image_embeddings=embeddings, input_boxes=boxes[None]).pred_masks[0].float().cpu()
                for boxes in prompts.split(_PROMPTS_A_PASS)
            ]
        return torch.cat(masks).numpy()

    @torch.no_grad()
    def embed(self, image: np.ndarray) -> list[Tensor]:
        """The slow part, which serves any number of prompts."""
        pixels = normalised(torch.from_numpy(resize(image, (self._side, self._side))).to(self._device))
        with autocast(self._device):
            return self._sam.get_image_embeddings(pixels)

    @torch.no_grad()
    def prompted(self, embeddings: list[Tensor], box_xyxy: np.ndarray, clicks: np.ndarray) -> np.ndarray:
        """(h, w) logits of one object, from a box, (0 or 1, 4), and (N, 3) clicks: x, y, and 1 if on it."""
        prompt = {"input_boxes": self._in_pixels(box_xyxy)[None]} if len(box_xyxy) else {}
        if len(clicks):
            prompt["input_points"] = self._in_pixels(clicks[:, :2])[None, None]
            prompt["input_labels"] = torch.from_numpy(clicks[:, 2]).int().to(self._device)[None, None]
        is_ambiguous = not len(box_xyxy) and len(clicks) == 1
        with autocast(self._device):
            output = self._sam(image_embeddings=embeddings, multimask_output=is_ambiguous, **prompt)
        return output.pred_masks[0, 0, output.iou_scores.argmax()].float().cpu().numpy()

    def _in_pixels(self, shares: np.ndarray) -> Tensor:
        return torch.from_numpy(shares * self._side).float().to(self._device)


def best_blend(logits: np.ndarray, own: np.ndarray, window_xyxy: np.ndarray) -> np.ndarray:
    """Of SAM's readings, the one nearest to the network's own mask, blended with that mask."""
    own = stretch_mask(own, window_xyxy, window_xyxy, _MASK_SIZE)
    inside = np.stack([stretch(each, WHOLE, window_xyxy, (_MASK_SIZE, _MASK_SIZE)) for each in logits])
    probs = 1 / (1 + np.exp(-inside.clip(-20, 20)))
    overlaps = np.minimum(probs, own).sum(axis=(1, 2)) / np.maximum(probs, own).sum(axis=(1, 2))
    return (1 - _OWN_WEIGHT) * probs[overlaps.argmax()] + _OWN_WEIGHT * own
