"""Linear discriminant analysis of the stuff classes. From a few images each, it beats a trained head."""

import itertools
from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional

_PLENTY = 30  # images of the median class, from which the trained head is left to itself
_MAX_IMAGES = 600
_SHRINKAGE = 0.02  # of the covariance, towards a sphere
_TEMPERATURE = 5.0  # neighbouring features are far from independent, so the plain odds are much too sure


class Discriminant(nn.Module):
    weight: Tensor
    bias: Tensor
    is_fitted: Tensor

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(width, classes))
        self.register_buffer("bias", torch.zeros(classes))
        self.register_buffer("is_fitted", torch.tensor(False))
        self.is_active = False  # `is_fitted` as a plain value, on which an export can branch
        self.register_load_state_dict_post_hook(lambda own, _: setattr(own, "is_active", bool(own.is_fitted)))

    @torch.no_grad()
    def fit_if_scarce(self, images: Iterable[tuple[Tensor, Tensor]], in_time: Callable[[], bool]) -> None:
        """From each image's (h, w, D) features and (h, w) channels of `PixelProbs`."""
        width, classes = self.weight.shape
        image_counts, totals = self.weight.new_zeros(2, classes)
        sums = self.weight.new_zeros(classes, width)
        products = self.weight.new_zeros(width, width)
        for features, channels in itertools.islice(images, _MAX_IMAGES):
            is_stuff = (channels > 0) & (channels <= classes)
            tokens = features[is_stuff]
            members = functional.one_hot(channels[is_stuff] - 1, classes).float()  # (P, S)
            members /= members.sum(dim=0).clamp(min=1).sqrt()  # a large region counts for less than its area
            image_counts += members.any(dim=0)
            totals += members.sum(dim=0)
            sums += members.T @ tokens
            products += (tokens.T * members.sum(dim=1)) @ tokens
            if (
                image_counts.median() >= _PLENTY or not in_time()
            ):  # a part of the images would leave classes out
                return
        if image_counts.any():
            self.fit(totals, sums, products)

    def fit(self, totals: Tensor, sums: Tensor, products: Tensor) -> None:
        """From each class's (S,) weight and (S, D) weighted sum of features, and all (D, D) outer products.

        Every class has the same prior, as it has in PQ.
        """
        means = sums / totals.clamp(min=1e-9)[:, None]
        covariance = (products - sums.T @ means) / totals.sum()
        sphere = covariance.diag().mean().clamp(min=1e-6) * torch.eye(len(covariance), device=sums.device)
        weight = torch.linalg.solve(covariance.lerp(sphere, _SHRINKAGE), means.T) / _TEMPERATURE
        self.weight.copy_(weight)
        self.bias.copy_((-(means * weight.T).sum(dim=1) / 2).masked_fill(totals == 0, -1e4))
        self.is_fitted.fill_(True)
        self.is_active = True

    def forward(self, tokens: Tensor) -> Tensor:
        """(h, w, D) -> (h, w, S) logits."""
        with torch.autocast(tokens.device.type, enabled=False):
            logits = tokens.float() @ self.weight + self.bias
        return logits - logits.amax(dim=2, keepdim=True)  # near 0, where bfloat16 is exact enough
