"""The parts of the quick network that the paper does not have."""

import numpy as np
import torch
from pytest import approx
from safetensors.torch import load_file
from scipy.stats import multivariate_normal
from toys import write_shapes

import wildseg
from wildseg.core.evidence import UNKNOWN_INDEX
from wildseg.core.thresholds import Thresholds
from wildseg.media.images import read_image
from wildseg.model.decision import Shortlist, accepted
from wildseg.networks.quick.discriminant import Discriminant
from wildseg.networks.quick.likeness import shared_by_likeness


def test_a_crisp_mask_lifts_a_doubtful_object_and_a_hazy_one_sinks_a_sure_one():
    masks = np.float32([1.0, 0.55, 0.8, 0.8, 1.0])[:, None, None] * np.ones((100, 100), np.float32)
    classes, scores, asked = np.array([0, 0, 0, UNKNOWN_INDEX, 0]), np.array([0.6, 0.9, 0.6, 0.6, 0.4]), []

    def make_masks(rows):
        asked.extend(rows.tolist())
        return np.zeros((len(rows), 4)), masks[rows], rows[:, None]

    thresholds = Thresholds(known=0.8, objectness=0.5, mask_weight=10)
    kept = accepted(Shortlist(np.arange(5), classes, scores), make_masks, thresholds)
    odds = 1.5 * np.exp(10 * (0.95 - 0.8))
    assert kept.embeddings.ravel().tolist() == [0, 3]
    assert kept.scores == approx([odds / (1 + odds), 0.6], abs=1e-3)
    assert asked == [0, 1, 2, 3]  # no mask could lift the last


def test_cells_share_evidence_with_those_that_look_like_them_only():
    features = torch.tensor([[[1.0, 0], [1, 0], [0, 1], [0, 1]]])
    logits = torch.tensor([[[10.0], [0], [-5], [0]]])
    assert shared_by_likeness(logits, features).flatten().tolist() == approx([10, 8, -5, -4], abs=1e-2)


def test_the_discriminant_gives_gaussian_odds_and_never_an_unseen_class():
    points, labels = torch.randn(400, 3, generator=torch.Generator().manual_seed(0)), torch.arange(400) % 2
    points[:, 0] += 2 * labels
    members, fitted = torch.nn.functional.one_hot(labels, 3).float(), Discriminant(3, 3)
    fitted.fit(members.sum(dim=0), members.T @ points, points.T @ points)
    means = [points[labels == label].mean(dim=0).numpy() for label in (0, 1)]
    covariance = np.cov((points.numpy() - np.array(means)[labels]).T, bias=True)
    first, second = (multivariate_normal(mean, covariance).logpdf(points) for mean in means)
    logits = fitted(points[None])[0]
    assert 5 * (logits[:, 1] - logits[:, 0]).numpy() == approx(second - first, abs=0.05)
    assert logits[:, 2].max() < -1000


def test_only_scarce_stuff_gets_a_discriminant(tmp_path, recipe, toy_model):
    few = write_shapes(tmp_path / "few", images=8) / "panoptic.json"
    model = wildseg.train(few, tmp_path / "model", recipe=recipe, steps=1)
    fitted = [bool(load_file(f / "model.safetensors")["discriminant.is_fitted"]) for f in (model, toy_model)]
    probs = wildseg.load(model).evidence(read_image(few.with_name("images") / "1.png")).pixels.probs
    assert fitted == [True, False] and probs.sum(axis=0) == approx(1, abs=1e-3)
    assert (
        (probs[1, :2] > probs[2, :2]).mean() > 0.75 > 0.25 > (probs[1, -2:] > probs[2, -2:]).mean()
    )  # sky, ground
