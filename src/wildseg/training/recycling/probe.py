"""A member that errs unlike any trained head: ridge regression from frozen tokens to stuff classes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from wildseg.core.evidence import PixelProbs
from wildseg.media.images import read_image
from wildseg.model.predictor import Predictor
from wildseg.model.views import ImageView
from wildseg.networks.config import padded_extent
from wildseg.networks.family import TRUNK
from wildseg.networks.targets import make_targets
from wildseg.training.corpus import Corpus, training_labels
from wildseg.training.recipe import Recipe

_RIDGE = 0.01  # of the features' mean square
_SHARPNESS = 10.0  # turns outputs, which aim at 0 and 1, into logits
_LABEL_STRIDE = 2


@dataclass(frozen=True)
class Probe:
    predictor: Predictor  # lends its trunk and its views
    weights: Tensor  # (D, S)

    @classmethod
    def fitted(cls, predictor: Predictor, corpus: Corpus, recipe: Recipe, class_weights: np.ndarray) -> Probe:
        products = moments = torch.zeros(())
        for tokens, shares in _cells(predictor, corpus, recipe):
            weighted = shares * torch.from_numpy(class_weights)
            products = products + (tokens.T * weighted.sum(dim=1)) @ tokens
            moments = moments + tokens.T @ weighted
        ridge = _RIDGE * products.diag().mean().clamp(min=1e-6) * torch.eye(len(products))
        return cls(predictor, torch.linalg.solve(products + ridge, moments))

    def joined_with(self, pixels: PixelProbs, photo: np.ndarray) -> PixelProbs:
        """It has half of the say in which stuff a pixel is, and none in whether it is stuff."""
        probs = pixels.unpadded()
        own = np.mean([self._probs(photo, view, probs.shape[1:]) for view in self.predictor.views], axis=0)
        probs[1:-1] = (probs[1:-1] + own * probs[1:-1].sum(axis=0)) / 2
        return PixelProbs(probs)

    def _probs(self, photo: np.ndarray, view: ImageView, size_hw: tuple[int, ...]) -> np.ndarray:
        image = view.of(photo, self.predictor.family.fit)
        logits = (_SHARPNESS * _tokens(self.predictor, image) @ self.weights).permute(2, 0, 1)
        enlarged = PixelProbs(logits.contiguous().numpy(), padded_extent(image.shape)).unpadded(size_hw)
        probs = torch.from_numpy(enlarged).softmax(dim=0).numpy()
        return probs[..., ::-1] if view.is_mirrored else probs


def _cells(predictor: Predictor, corpus: Corpus, recipe: Recipe) -> Iterator[tuple[Tensor, Tensor]]:
    """For each labelled image at each zoom: (N, D) tokens, and (N, S) each class's share of their cells."""
    channels = torch.arange(1, len(corpus.classes.stuff) + 1)[:, None, None]
    for sample in corpus.training:
        photo = read_image(sample.image_path)
        labels = training_labels(sample, corpus, recipe)
        for zoom in dict.fromkeys(recipe.sampling.zooms):
            image = predictor.family.fit(photo, zoom)
            tokens = _tokens(predictor, image)
            rows, columns, _ = tokens.shape
            truth = make_targets(labels, corpus.classes, image.shape[:2], _LABEL_STRIDE).semantic
            shares = functional.adaptive_avg_pool2d((truth == channels).float(), (rows, columns))
            yield tokens.flatten(0, 1), shares.flatten(1).T


def _tokens(predictor: Predictor, image: np.ndarray) -> Tensor:
    """(h, w, D), from the cache that training filled."""
    return predictor.runners[TRUNK]({"image": image})["tokens"].cpu().float()
