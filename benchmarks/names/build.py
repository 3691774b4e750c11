"""Make the files of wildseg/naming, from the vocabulary and the *training* split's named unknown objects.

python benchmarks/names/build.py words WORDNET_3_0/
python benchmarks/names/build.py correction coco-3k-wild/
python benchmarks/names/build.py embeddings
python benchmarks/names/build.py matching coco-3k-wild/     # prints the constants of matching.py
"""

from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch
import typer
from safetensors.numpy import save_file
from scipy.optimize import minimize
from truth import is_right, named_objects
from wordnet import WordNet, outputs_by_word

import wildseg
from wildseg.naming import vocabulary
from wildseg.naming.guessing import pooled_probs
from wildseg.naming.matching import TextMatcher, match_probs
from wildseg.naming.vocabulary import Correction, correction_inputs

FOLDS = 5
WANTED_PRECISION = 0.75
WEIGHT_DECAY = 0.15
BIAS_DECAY = 0.5

app = typer.Typer(help=__doc__)


@app.command()
def words(wordnet_folder: Path) -> None:
    wordnet = WordNet(wordnet_folder)
    lines = [
        *(" ".join(["#", *line]).strip() for line in wordnet.licence),
        "# A word, and the outputs of the ImageNet-21k classifier that are kinds of it.",
        *(f"{word}\t{' '.join(map(str, each))}".strip() for word, each in outputs_by_word(wordnet).items()),
    ]
    vocabulary.WORDS_FILE.write_text("\n".join(lines) + "\n", encoding="utf-8")


@app.command()
def correction(root: Path) -> None:
    objects = named_objects(root, "train")
    classifier = wildseg.load().predictors[0].runners["classifier"]
    probs = pooled_probs(classifier, [each.crop() for each in objects])
    listed = vocabulary.outputs_by_word()
    accepted = np.array([[is_right(word, each.name) for word in listed] for each in objects])
    exact = np.array([[word == each.name for word in listed] for each in objects])
    targets = np.where(exact.any(axis=1, keepdims=True), exact, accepted)

    folds = np.array([int(each.photo.stem) % FOLDS for each in objects])
    held_out = np.zeros_like(probs)
    for is_held in (folds == fold for fold in range(FOLDS)):
        held_out[is_held] = fitted(probs[~is_held], targets[~is_held]).word_probs(probs[is_held])
    order = np.argsort(-held_out.max(axis=1))
    precisions = accepted[order, held_out[order].argmax(axis=1)].cumsum() / np.arange(1, len(order) + 1)
    last = np.flatnonzero(precisions >= WANTED_PRECISION)[-1]
    least_prob = held_out[order[last]].max()
    plain = accepted[np.arange(len(probs)), probs.argmax(axis=1)].mean()
    print(f"first word right: {plain:.0%} uncorrected, {precisions[-1]:.0%} corrected and cross-validated")
    print(
        f"from {least_prob:.2f}: {(last + 1) / len(order):.0%} guessed, {precisions[last]:.0%} of them right"
    )
    final = replace(fitted(probs, targets), least_prob=np.array(least_prob))
    save_file(asdict(final), vocabulary.CORRECTION_FILE)


def fitted(probs: np.ndarray, targets: np.ndarray) -> Correction:
    """Logistic regression, drawn towards the classifier's own view. Both arrays are (N, W)."""
    has_word = targets.any(axis=1)
    places = np.flatnonzero(targets.any(axis=0))
    log_probs, profiles = map(torch.from_numpy, correction_inputs(probs[has_word]))
    shares = torch.nn.functional.normalize(torch.from_numpy(targets[has_word]).float(), p=1)
    mean = profiles.mean(dim=0)
    spread = (profiles - mean).norm(dim=1).mean()
    sharpness = torch.ones((), requires_grad=True)
    weights = torch.zeros(probs.shape[1], len(places), requires_grad=True)
    biases = torch.zeros(len(places), requires_grad=True)
    optimizer = torch.optim.LBFGS([sharpness, weights, biases], max_iter=50, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        changes = (profiles - mean) / spread @ weights + biases
        logits = (sharpness * log_probs).index_add(1, torch.from_numpy(places), changes)
        penalty = WEIGHT_DECAY * weights.square().sum() + BIAS_DECAY * biases.square().sum()
        total = torch.nn.functional.cross_entropy(logits, shares, reduction="sum") + penalty / 2
        total.backward()
        return total

    optimizer.step(loss)
    scaled = (weights / spread).detach().half()
    shifted = biases.detach() - mean @ scaled.float()
    return Correction(sharpness.detach().numpy(), places, scaled.numpy(), shifted.numpy(), np.array(0.0))


@app.command()
def embeddings() -> None:
    embedded = TextMatcher().embed_texts(list(vocabulary.outputs_by_word()))
    save_file({"words": embedded.astype(np.float16)}, vocabulary.EMBEDDINGS_FILE)


@app.command()
def matching(root: Path) -> None:
    """Each name is asked of every object alone, as `find` and `teach` do, and the likeliest constants win."""
    objects = named_objects(root, "train")
    names = sorted({each.name for each in objects})
    matcher = TextMatcher()
    crops = matcher.embed_crops([each.crop() for each in objects])
    texts = matcher.embed_texts(names)
    is_match = np.array([[is_right(name, each.name) for name in names] for each in objects])

    def loss(constants: np.ndarray) -> float:
        probs = np.hstack([match_probs(crops, text[None], *constants.tolist()) for text in texts])
        return -np.log(np.where(is_match, probs, 1 - probs) + 1e-7).sum()

    best = minimize(loss, [100, -2], method="Nelder-Mead", options={"xatol": 0.1, "fatol": 1})
    print("sharpness {:.0f}, other_logit {:.1f}".format(*best.x))


if __name__ == "__main__":
    app()
