"""One process's part in a run: set up, train, calibrate and save."""

import logging
import shutil
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch

from wildseg import __version__
from wildseg.model.predictor import Predictor
from wildseg.model.second_opinion import SecondOpinion
from wildseg.model.spec import ModelSpec
from wildseg.model.store import (
    SPEC_FILE,
    open_model,
    write_exemplars,
)
from wildseg.model.weights import load_weights, write_weights
from wildseg.networks.family import TRUNK
from wildseg.runtime.devices import choose_device
from wildseg.runtime.graph import Weights
from wildseg.support.errors import WildsegError
from wildseg.support.files import PathLike, digest, write_json
from wildseg.support.jobs import STATE_FOLDER, claim
from wildseg.support.processes import Team, join_team
from wildseg.training.base_model import Start
from wildseg.training.box_masks import with_drawn_masks
from wildseg.training.budget import Budget
from wildseg.training.calibration import calibrate
from wildseg.training.corpus import Corpus
from wildseg.training.curves import Curves, plot_curves
from wildseg.training.examples import Examples
from wildseg.training.feature_cache import FeatureCache, training_runners
from wildseg.training.negatives import with_negatives
from wildseg.training.recipe import Recipe
from wildseg.training.second_opinion import gather_second_opinion
from wildseg.training.trainer import SAVING_SECONDS, Record, Trainer
from wildseg.training.validation import held_out_images
from wildseg.training.warm_start import start_from

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Workplace:
    """Where a run takes place."""

    team: Team
    device: torch.device
    shared_cache: Path | None

    @classmethod
    def enter(cls, device: str | None, shared_cache: PathLike | None) -> Workplace:
        if device not in (None, "cpu", "cuda"):
            raise WildsegError(
                f"training runs on cpu or cuda, not {device!r}; pick GPUs with CUDA_VISIBLE_DEVICES"
            )
        return cls(join_team(), choose_device(device), Path(shared_cache) if shared_cache else None)


def run_session(
    corpus: Corpus, recipe: Recipe, budget: Budget, out: Path, place: Workplace, start: Start
) -> None:
    job = {"recipe": digest(recipe), "data": corpus.fingerprint(), "base model": start.fingerprint()}
    with claim(out, job) if place.team.is_first else nullcontext():
        if place.team.agreed((out / SPEC_FILE).exists()):
            log.info("%s is already trained", out)
        else:
            _train(corpus, replace(recipe, network=recipe.network.pinned()), budget, out, place, start)
        place.team.wait()


def _train(corpus: Corpus, recipe: Recipe, budget: Budget, out: Path, place: Workplace, start: Start) -> None:
    team, device = place.team, place.device
    torch.manual_seed(recipe.seed)
    spec = ModelSpec(recipe.network, recipe.method, recipe.thresholds, corpus.classes)
    network = spec.family.build(pretrained=True).to(device)
    inherited = start_from(network, recipe.start_from) if recipe.start_from else None
    if start.continued:
        network.continue_from(load_weights(start.continued))

    own_cache = out / STATE_FOLDER / "features"
    cache = FeatureCache(place.shared_cache or own_cache, 1e9 * recipe.cache_gb, writers=team.size)
    if recipe.mask_teacher:
        corpus = with_drawn_masks(corpus, recipe, cache.folder, team, device, budget.omissions)
    if corpus.has_only_boxes and not inherited:
        log.warning("No object has a mask, so the model's masks will be filled boxes")

    opinion = SecondOpinion()
    if team.is_first:  # first, while the time for it is known
        opinion = (
            start.continued.read_second_opinion()
            if start.continued
            else with_negatives(gather_second_opinion(corpus, recipe, device), recipe, corpus.hidden)
        )
        log.info("Training on %d images, with %d held out", len(corpus.training), len(corpus.held_out))
    spec = replace(
        spec, exemplars=opinion.exemplars.config if opinion.exemplars else None, species=opinion.species
    )
    runners = training_runners(spec.graphs(Weights(lambda: network)), device, cache)
    predictor = Predictor(spec.family, runners, spec.classes, spec.thresholds, second_opinion=opinion)
    examples = Examples(corpus, recipe, network, runners.get(TRUNK), device)
    trainer = Trainer(examples, predictor, team, budget, out / "checkpoint.pt", inherited or ())
    record = trainer.run(Curves(out / "tensorboard" if team.is_first else None, trainer.record.step))
    if not team.is_first:
        return

    network.eval()
    if network.borrows_finder:  # what is familiar to it says nothing of these classes
        predictor = replace(predictor, thresholds=replace(spec.thresholds, familiar_share=0.0))
    # The rest of the reserve calibrates.
    network.after_training(examples.with_stuff(), budget.clock_for("the last fit", budget.reserve / 3))
    images = held_out_images(corpus, recipe, budget.clock_for("calibration", SAVING_SECONDS))
    thresholds = calibrate(predictor, images, recipe.validation, budget.omissions)
    if recipe.validation.share and not corpus.held_out:
        budget.omissions.append("Too few images to hold any out, so nothing was scored or calibrated")
    write_weights(out, network)
    if opinion.exemplars:
        write_exemplars(out, opinion.exemplars)
    write_json(out / "history.json", record.history)
    plot_curves(record.history, out / "curves.png")
    training = _account(corpus, recipe, record, budget, inherited is not None)
    start.finish(out, replace(spec, thresholds=thresholds, training=training))
    trainer.checkpoint.unlink()
    shutil.rmtree(own_cache, ignore_errors=True)
    log.info("Saved %s after %d steps (%d skipped)", out, record.step, record.skipped_steps)


def warn_of_omissions(out: Path) -> None:
    for omission in open_model(out).spec.training.get("omissions", ()):
        log.warning("%s", omission)


def _account(
    corpus: Corpus, recipe: Recipe, record: Record, budget: Budget, inherited: bool
) -> dict[str, object]:
    """How the model was made. It names no path, since models are shared."""
    return {
        "wildseg": __version__,
        "images": corpus.labelled,
        "model_labelled_images": len(corpus.training) - corpus.labelled,
        "held_out_images": len(corpus.held_out),
        "hidden_classes": sorted(corpus.hidden.names),
        "started_from": Path(recipe.start_from).name if recipe.start_from and inherited else None,
        "masks_model_labelled_by": recipe.mask_teacher and Path(recipe.mask_teacher).name,
        "steps": record.step,
        "skipped_steps": record.skipped_steps,
        "minutes": round(budget.elapsed / 60, 2),
        "best": record.best,
        "omissions": budget.omissions,
        "seed": recipe.seed,
        "schedule": asdict(recipe.schedule),
        "sampling": asdict(recipe.sampling),
        "validation": asdict(recipe.validation),
    }
