"""EOPSN's discovery: tight, object-like clusters of void features give exemplars of new classes."""

import torch
from torch import Tensor
from torch.nn import functional

from wildseg.methods.config import EopsnConfig


def cosine_distances(first: Tensor, second: Tensor) -> Tensor:
    """(N, D) and (M, D) -> (N, M)."""
    return 1 - functional.normalize(first, dim=1) @ functional.normalize(second, dim=1).T


def cosine_kmeans(features: Tensor, clusters: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Each feature's cluster and its distance to that centre. Centres are plain means."""
    centres = features[torch.randperm(len(features), generator=generator)[:clusters]]
    for _ in range(150):
        nearest = cosine_distances(features, centres).argmin(dim=1)
        counts = nearest.bincount(minlength=len(centres))[:, None]
        means = torch.zeros_like(centres).index_add_(0, nearest, features) / counts.clamp(min=1)
        previous = centres
        centres = torch.where(counts > 0, means, centres)
        if (centres - previous).norm(dim=1).sum().square() < 1e-3:
            break
    distances, nearest = cosine_distances(features, centres).min(dim=1)
    return nearest, distances


def find_classes(
    features: Tensor,
    scores: Tensor,
    samples: Tensor,
    config: EopsnConfig,
    *,
    used_share: float,
    exemplars: int,
    seed: int,
) -> list[list[int]]:
    """For each new class, the indices of its exemplars.

    `scores` are proposal scores and `samples` name the images. The thresholds rise with `used_share`, the
    discovered classes over all class outputs, and with the number of `exemplars` so far.
    """
    nearest, distances = cosine_kmeans(features, config.clusters, torch.Generator().manual_seed(seed))
    # A cluster within one image is tight for no good reason, and could give no pair.
    groups = [(nearest == cluster).nonzero()[:, 0] for cluster in nearest.unique()]
    groups = [members for members in groups if len(samples[members].unique()) > 1]
    tightest = sorted(groups, key=lambda members: float(distances[members].mean()))[: config.kept_clusters]
    cluster_threshold = min(config.cluster_score * (1 + used_share), 0.99)
    kept = [members for members in tightest if scores[members].mean() > cluster_threshold]
    if not kept:
        return []
    member_threshold = min(
        min(config.member_score, float(scores[torch.cat(kept)].max())) + 1e-4 * exemplars, 0.99
    )
    reach = max(config.max_distance * (1 - used_share), 0.01)
    classes = [
        _pair_up(members[scores[members] >= member_threshold], features, samples, reach) for members in kept
    ]
    return [members for members in classes if members]


def _pair_up(members: Tensor, features: Tensor, samples: Tensor, reach: float) -> list[int]:
    """Accept close pairs, closest first, with at most one box from any image."""
    distances = cosine_distances(features[members], features[members])
    pairs = (distances <= reach).triu(diagonal=1).nonzero()
    pairs = members[pairs[distances[pairs[:, 0], pairs[:, 1]].argsort(stable=True)]]
    accepted: list[int] = []
    used: set[int] = set()
    for pair, images in zip(pairs.tolist(), samples[pairs].tolist(), strict=True):
        if len(set(images) - used) == 2:
            accepted += pair
            used.update(images)
    return accepted
