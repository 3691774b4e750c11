"""One process's part in a run: set up, train, calibrate and save."""

import logging
import math
import shutil
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.utils import broadcast_object_list

from wildseg import __version__
from wildseg.errors import WildsegError
from wildseg.files import digest, write_json
from wildseg.inference.readers import build_describer, build_reader, write_weights
from wildseg.inference.store import (
    SPEC_FILE,
    ModelSpec,
    open_model,
    write_exemplars,
    write_spec,
)
from wildseg.inference.torch_reader import TorchReader
from wildseg.jobs import STATE_FOLDER, claim
from wildseg.networks.inputs import choose_device
from wildseg.openset.exemplars import Exemplars
from wildseg.training.budget import Budget
from wildseg.training.corpus import Corpus
from wildseg.training.curves import Curves, plot_curves
from wildseg.training.examples import Examples
from wildseg.training.exemplar_bank import gather_exemplars
from wildseg.training.feature_cache import FeatureCache
from wildseg.training.mask_teacher import with_taught_masks
from wildseg.training.recipe import Recipe
from wildseg.training.scarce_stuff import fit_discriminant
from wildseg.training.trainer import SAVING_SECONDS, Record, Trainer
from wildseg.training.validation import calibrate
from wildseg.training.warm_start import warm_start

log = logging.getLogger(__name__)

_EXEMPLAR_SHARE = 0.04  # of the time


def run_session(
    corpus: Corpus,
    recipe: Recipe,
    budget: Budget,
    out: Path,
    shared_cache: Path | None,
    device: str | None,
    continues: Path | None = None,
) -> None:
    """`continues` is a model of the same recipe and classes, all of whose weights are the start."""
    accelerator = make_accelerator(device)
    is_main = accelerator.is_main_process
    if corpus.split.hidden:  # the starting heads may have seen the hidden classes
        recipe = replace(recipe, start_from=None)
    with ExitStack() as stack:
        if is_main:
            stack.enter_context(claim(out, {"recipe": digest(recipe), "data": corpus.fingerprint()}))
        if broadcast_object_list([(out / SPEC_FILE).exists()])[0]:
            log.info("%s is already trained", out)
            return
        torch.manual_seed(recipe.seed)
        spec = ModelSpec(recipe.network, recipe.method, recipe.thresholds, corpus.classes)
        reader = build_reader(spec, accelerator.device)
        inherited = warm_start(reader, recipe.start_from, continues)
        own_cache, checkpoint = out / STATE_FOLDER / "features", out / "checkpoint.pt"
        if recipe.mask_teacher:
            corpus = with_taught_masks(corpus, recipe, shared_cache or own_cache, accelerator)
        if corpus.has_only_boxes and not inherited:
            log.warning("No object has a mask, so the model's masks will be filled boxes")
        cache = None
        if recipe.network.architecture == "quick" and not recipe.sampling.changes_pixels:
            bound = 1e9 * recipe.cache_gb
            cache = FeatureCache(shared_cache or own_cache, bound, writers=accelerator.num_processes)
        examples = Examples(corpus, recipe, reader, cache)
        exemplars = _exemplars(examples, continues) if is_main else None
        trainer = Trainer(examples, accelerator, budget, checkpoint, inherited)
        if is_main:
            log.info("Training on %d images, with %d held out", len(corpus.training), len(corpus.held_out))
        record = trainer.run(Curves(out / "tensorboard" if is_main else None, trainer.record.step))
        if is_main:
            fit_discriminant(examples, lambda: budget.has(budget.reserve / 3))  # calibration needs the rest
            thresholds = calibrate(examples, recipe.thresholds, lambda: budget.has(SAVING_SECONDS))
            training = _account(corpus, recipe, record, budget, bool(inherited) or recipe.network.has_queries)
            if exemplars:
                write_exemplars(out, exemplars)
                spec = replace(spec, exemplars=exemplars.config)
            _write_model(out, replace(spec, thresholds=thresholds, training=training), reader, record)
            checkpoint.unlink()
            shutil.rmtree(own_cache, ignore_errors=True)
            log.info("Saved %s after %d steps (%d skipped)", out, record.step, record.skipped_steps)
        accelerator.wait_for_everyone()


def _exemplars(examples: Examples, continues: Path | None) -> Exemplars | None:
    """They depend on frozen weights only, so they can come first, when the time for them is known."""
    corpus, recipe = examples.corpus, examples.recipe
    if continues:
        return open_model(continues).read_exemplars()
    if recipe.network.architecture != "quick" or not recipe.exemplars or not corpus.classes.things:
        return None
    seconds = _EXEMPLAR_SHARE * 60 * (recipe.schedule.minutes or math.inf)
    return gather_exemplars(
        corpus, recipe, build_describer(examples.reader, recipe.network.backbone).describe, seconds
    )


def make_accelerator(device: str | None) -> Accelerator:
    # Heads go unused in a batch with no masks or no stuff.
    handlers = [
        DistributedDataParallelKwargs(find_unused_parameters=True),
    ]
    if device not in (None, "cpu", "cuda"):
        raise WildsegError(
            f"training runs on cpu or cuda, not {device!r}; pick GPUs with CUDA_VISIBLE_DEVICES"
        )
    # Without cpu=True, processes on a machine with no GPU would each train alone.
    return Accelerator(
        cpu=choose_device(device).type == "cpu", mixed_precision="no", kwargs_handlers=handlers
    )


def _account(
    corpus: Corpus, recipe: Recipe, record: Record, budget: Budget, inherited: bool
) -> dict[str, object]:
    """How the model was made. It names no path, since models are shared."""
    return {
        "wildseg": __version__,
        "images": corpus.labelled,
        "model_labelled_images": len(corpus.training) - corpus.labelled,
        "held_out_images": len(corpus.held_out),
        "hidden_classes": sorted(corpus.split.hidden),
        "started_from": Path(recipe.start_from).name if recipe.start_from and inherited else None,
        "masks_model_labelled_by": recipe.mask_teacher and Path(recipe.mask_teacher).name,
        "steps": record.step,
        "skipped_steps": record.skipped_steps,
        "minutes": round(budget.elapsed / 60, 2),
        "best": record.best,
        "seed": recipe.seed,
        "schedule": asdict(recipe.schedule),
        "sampling": asdict(recipe.sampling),
        "validation": asdict(recipe.validation),
    }


def _write_model(out: Path, spec: ModelSpec, reader: TorchReader, record: Record) -> None:
    write_weights(out, reader)
    write_json(out / "history.json", record.history)
    plot_curves(record.history, out / "curves.png")
    write_spec(out, spec)  # last: it marks the model as whole
