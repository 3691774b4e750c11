"""Linear discriminant analysis of the stuff classes. From a few images each, it beats a trained head."""

import torch
from torch import Tensor, nn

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

    def forward(self, tokens: Tensor) -> Tensor:
        """(h, w, D) -> (h, w, S) logits."""
        with torch.autocast(tokens.device.type, enabled=False):
            logits = tokens.float() @ self.weight + self.bias
        return logits - logits.amax(dim=2, keepdim=True)  # near 0, where bfloat16 is exact enough
