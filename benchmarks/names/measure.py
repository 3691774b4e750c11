"""How good the names are, and what they cost. RESULTS is a `segment` run of the data set's val split.

python benchmarks/names/measure.py guesses coco-3k-wild/ RESULTS
python benchmarks/names/measure.py search coco-3k-wild/ RESULTS
python benchmarks/names/measure.py teaching DAVIS_ROOT coco/ RESULTS runs/named
python benchmarks/names/measure.py guess-time PHOTOS
python benchmarks/names/measure.py search-time RESULTS runs/large
"""

import json
import resource
import shutil
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import typer
from truth import is_right, named_objects

import wildseg
from wildseg.datasets.labels import read_labels
from wildseg.datasets.layouts import open_dataset
from wildseg.discovery.catalogue import Catalogue
from wildseg.discovery.embeddings import embed_unknowns
from wildseg.discovery.find import Search
from wildseg.media.images import as_mask
from wildseg.naming.matching import SIGLIP, TextMatcher

KINDS = 8
CLIPS = ("camel", "goat")
LARGE_RUN = 10_000  # unknown objects

app = typer.Typer(help=__doc__)


def iou(first: np.ndarray, second: np.ndarray) -> float:
    return (first & second).sum() / (first | second).sum()


def true_names(root: Path, catalogue: Catalogue) -> dict[str, str]:
    """By key, for the unknown objects whose masks match a named one's at an IoU above 0.5."""
    samples = {sample.image_path.stem: sample for sample in open_dataset(root, "val").samples}
    pictures = {picture.name: picture for picture in catalogue.pictures}
    names = {}
    for true in named_objects(root, "val"):
        picture = pictures[true.photo.stem]
        scene = picture.results.read_scene(picture.entry)
        mask = read_labels(samples[picture.name]).scene.ids == true.segment_id
        for segment in scene.unknowns:
            if iou(scene.mask(segment), mask) > 0.5:
                names[picture.object_key(segment.id)] = true.name
    return names


@app.command()
def guesses(root: Path, results: Path) -> None:
    catalogue = Catalogue(results)
    names = true_names(root, catalogue)
    pairs = [(guess, name) for key, name in names.items() if (guess := catalogue.unknowns[key].guess)]
    wrong = [pair for pair in pairs if not is_right(*pair)]
    print(
        f"{len(names)} of {len(named_objects(root, 'val'))} found; {len(pairs)} guessed; {len(wrong)} wrong:"
    )
    print(", ".join(f"{guess} for {name}" for guess, name in wrong))
    print(f"guessed {len(pairs) / len(names):.0%}; right {1 - len(wrong) / len(pairs):.0%}")


def mean_ap(rankings: dict[str, list[str | None]]) -> str:
    """From each kind's ranked true names. A kind that is not among them has no AP."""
    aps = {}
    for kind, names in rankings.items():
        ranks = 1 + np.flatnonzero([bool(name) and is_right(kind, name) for name in names])
        if len(ranks):
            aps[f"{kind} ({len(ranks)})"] = np.mean(np.arange(1, len(ranks) + 1) / ranks)
    return f"{np.mean(list(aps.values())):.2f}: " + ", ".join(f"{kind} {ap:.2f}" for kind, ap in aps.items())


@app.command()
def search(root: Path, results: Path) -> None:
    """The labels are far from complete, so many unknown objects without a name are of these kinds too."""
    catalogue = Catalogue(results)
    names = true_names(root, catalogue)
    kinds = Counter(each.name for each in named_objects(root, "val")).most_common(KINDS)
    searcher = Search(catalogue)
    rankings = {kind: [names.get(key) for key, _ in searcher.ranked(kind)] for kind, _ in kinds}
    print(f"among all {len(catalogue.unknowns)} unknown objects: {mean_ap(rankings)}")
    named = {kind: list(filter(None, ranking)) for kind, ranking in rankings.items()}
    print(f"among the {len(names)} with a true name: {mean_ap(named)}")


@app.command()
def teaching(davis: Path, coco: Path, results: Path, out: Path) -> None:
    taught: str | Path = "coco"
    for name in CLIPS:
        taught = wildseg.teach(name, out=out / name, model=taught)
    model = wildseg.load(taught, guess=False)
    for name in CLIPS:
        frames, masks = (sorted((davis / name / kind).iterdir()) for kind in ("frames", "masks"))
        found = [
            segment
            for scene, mask in zip(map(model.segment, frames), map(as_mask, masks), strict=True)
            for segment in scene.objects
            if iou(scene.mask(segment), mask) > 0.5
        ]
        scores = np.percentile([segment.score for segment in found], [0, 50, 100]).round(2)
        print(
            f"{name}, {len(frames)} frames: {dict(Counter(s.name for s in found))}; scores {scores}",
            flush=True,
        )
    summary = wildseg.segment(coco, out / "after", model=model, overlays=False)
    before, after = (wildseg.evaluate(coco, folder)["all"].pq for folder in (results, out / "after"))
    print(f"PQ {before:.2f} before, {after:.2f} after, with", {name: summary.things[name] for name in CLIPS})


@app.command()
def guess_time(photos: Path, count: int = 30) -> None:
    """Processor time, each photo's guesses straight after its segmenting."""
    model = wildseg.load(guess=False)
    guesser = wildseg.load().guesser
    guesser.crop_probs([np.zeros((9, 9, 3), np.uint8)])  # loads it
    rows = []
    for path in sorted(photos.iterdir())[: count + 1]:
        start = time.process_time()
        scene = model.segment(path)
        middle = time.process_time()
        guesser.named(scene, scene.image)
        rows.append((middle - start, time.process_time() - middle, len(scene.unknowns)))
    segmenting, guessing, objects = np.sum(rows[1:], axis=0)  # the first warms up
    print(
        f"{segmenting / count:.2f} s a photo, and {guessing / objects:.3f} s each for {objects:.0f} objects"
    )
    print(f"guesses add {guessing / segmenting:.1%}")


@app.command()
def search_time(results: Path, out: Path) -> None:
    """The run's photos are listed again and again, and random embeddings stand in for a first search."""
    content = json.loads((results / "panoptic.json").read_bytes())
    copies = range(-(-LARGE_RUN // len(Catalogue(results).unknowns)))
    for copy in copies:
        shutil.copytree(results / "unknowns", out / f"unknowns/{copy}", dirs_exist_ok=True)
    content["images"] *= len(copies)
    content["annotations"] = [
        each | {"file_name": f"{copy}/{each['file_name']}"}
        for copy in copies
        for each in content["annotations"]
    ]
    (out / "panoptic.json").write_text(json.dumps(content))
    catalogue = Catalogue(out)
    random = np.random.default_rng(0)
    embed_unknowns(
        catalogue, list(catalogue.unknowns), SIGLIP, lambda crops: random.normal(0, 0.036, (len(crops), 768))
    )
    TextMatcher().download()
    for text in ("traffic cone", "a red mailbox", "ladder"):
        command = [sys.executable, "-m", "wildseg", "find", out, text, "--min-score", "0"]
        before, start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        print(f"{len(catalogue.unknowns):,} objects: {time.perf_counter() - start:.2f} s; CPU {used:.2f} s")


if __name__ == "__main__":
    app()
