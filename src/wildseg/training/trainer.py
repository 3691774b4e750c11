"""The training loop. Each step's data and randomness follow from the seed and the step's number alone."""

import logging
import pickle
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import closing, nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from wildseg.model.predictor import Predictor
from wildseg.networks.network import DataFacts
from wildseg.runtime.devices import autocast
from wildseg.support.errors import WildsegError, reason
from wildseg.support.files import atomic
from wildseg.support.processes import Team
from wildseg.support.progress import progress_bar
from wildseg.training.budget import Budget, OutOfTime
from wildseg.training.curves import Curves, Point
from wildseg.training.examples import Example, Examples
from wildseg.training.optimizer import build_optimizer, rate_factor
from wildseg.training.validation import headline, held_out_images, validate

log = logging.getLogger(__name__)

SAVING_SECONDS = 4.0
_SLACK_SECONDS = 2.0  # for the step that is under way
_MAX_FAILURES = 5  # steps in a row whose loss is not finite
_LOG_EVERY = 20
_CALIBRATION_COST = 4.0  # in validations, with the fitting of the discriminant


@dataclass
class Record:
    """What a run knows besides its weights and optimiser."""

    step: int = 0
    progress: float = 0.0
    skipped_steps: int = 0
    rounds: int = 0
    seconds: float = 0.0
    validation_seconds: float = 0.0
    history: list[Point] = field(default_factory=list)
    best: Point = field(default_factory=dict)


class Trainer:
    def __init__(
        self,
        examples: Examples,
        predictor: Predictor,
        team: Team,
        budget: Budget,
        checkpoint: Path,
        inherited: Collection[str],
    ) -> None:
        """`predictor` runs the network of `examples`, as it is at any time."""
        self.examples = examples
        self.predictor = predictor
        self.team = team
        self.budget = budget
        self.checkpoint = checkpoint
        self.recipe = examples.recipe
        self.network = examples.network
        data = DataFacts(examples.corpus.class_counts(), examples.corpus.has_only_boxes and not inherited)
        objective = self.network.objective(self.recipe.sampling, data)
        self.supervision = objective.supervision
        self.objective = _shared(objective, examples.device) if team.size > 1 else objective
        # It is objects that must not be forgotten.
        slowed = inherited if examples.corpus.classes.things else ()
        self.optimizer = build_optimizer(self.network, self.recipe.schedule, slowed)
        self.record = Record()
        self._best_weights: dict[str, Tensor] = {}
        self._losses: dict[str, list[float]] = defaultdict(list)
        if checkpoint.exists():
            self._resume()

    def run(self, curves: Curves) -> Record:
        """Train to the end of the budget, and leave the network with its best weights."""
        record = self.record
        batches = self.examples.batches(record.step, self.team)
        saved_at = self.budget.elapsed
        failures = 0
        with progress_bar(shown=self.team.is_first) as bar, closing(batches):
            task = bar.add_task("Training", total=1.0)
            while (progress := self._progress()) < 1:
                if progress * self.recipe.validation.rounds >= record.rounds + 1:
                    record.rounds = int(progress * self.recipe.validation.rounds)
                    self._validate(curves)
                failures = 0 if self._step(next(batches), progress) else failures + 1
                if record.step % _LOG_EVERY == 0:
                    self._log_losses(curves)
                overdue = self.budget.elapsed - saved_at >= self.recipe.schedule.checkpoint_seconds
                if overdue or failures == _MAX_FAILURES:
                    self._save()
                    saved_at = self.budget.elapsed
                if failures == _MAX_FAILURES:
                    raise WildsegError(
                        f"the loss was not finite in {failures} steps in a row, up to step {record.step}; "
                        "the same command resumes after them, or start again with a lower learning rate"
                    )
                bar.update(task, completed=progress, description=f"Training, step {record.step}")
        if not record.step:
            raise OutOfTime("the time ran out before the first step; give more --minutes")
        self._log_losses(curves)
        self._validate(curves)
        self._save()
        if self._best_weights:
            self.network.load_state_dict(self._best_weights)
        return record

    def _progress(self) -> float:
        """By the first process's clock, so that all stop together."""
        seconds = self.record.validation_seconds or 0.2 * len(self.examples.corpus.held_out)
        calibration = _CALIBRATION_COST if self.examples.corpus.classes.things else 0
        # The last scoring stops 2 * SAVING_SECONDS before the end, so it needs room ahead of that.
        self.budget.reserve = _SLACK_SECONDS + (1.3 + calibration) * seconds + 2 * SAVING_SECONDS
        # The reserve is an estimate; when it shrinks, the schedule waits rather than going back.
        progress = max(self.record.progress, self.budget.progress(self.record.step))
        self.record.progress = self.team.agreed(progress)
        return self.record.progress

    def _step(self, batch: Sequence[Example], progress: float) -> bool:
        """Whether the step was taken."""
        schedule = self.recipe.schedule
        device = self.examples.device
        seeds = np.random.SeedSequence([self.recipe.seed, self.record.step, self.team.rank])
        torch.manual_seed(int(seeds.generate_state(1)[0]))
        self.network.train()
        self.supervision.begin_step(progress, device)
        starts = range(0, len(batch), schedule.images_per_pass)
        for start in starts:
            extras = [self.examples.example((i, self.record.step)) for i in self.supervision.extra_samples()]
            syncs = start == starts[-1]
            with (
                self.objective.no_sync()
                if isinstance(self.objective, DistributedDataParallel) and not syncs
                else nullcontext()
            ):
                self._pass([*batch[start : start + schedule.images_per_pass], *extras], 1 / len(starts))
        # Gradients are already averaged over the processes, so they all agree on whether to skip.
        norm = torch.nn.utils.clip_grad_norm_(
            self.network.parameters(), schedule.max_gradient_norm or torch.inf
        )
        taken = bool(norm.isfinite())
        if taken:
            for group in self.optimizer.param_groups:
                group["lr"] = group["peak_lr"] * rate_factor(schedule, self.record.step, progress)
            self.optimizer.step()
        self.optimizer.zero_grad()
        self.supervision.end_step(self.team)
        self.record.step += 1
        self.record.skipped_steps += not taken
        return taken

    def _pass(self, batch: Sequence[Example], weight: float) -> None:
        device = self.examples.device
        features = [self.examples.features(example) for example in batch]
        with autocast(device):
            terms = self.objective(features, [e.targets.to(device) for e in batch], [e.view for e in batch])
        values = torch.stack(list(terms.values()))
        (weight * values.sum()).backward()
        if values.isfinite().all():
            for name, value in zip(terms, values.tolist(), strict=True):
                self._losses[name].append(value)

    def _log_losses(self, curves: Curves) -> None:
        if self._losses:
            self._note(
                curves, {f"loss/{name}": float(np.mean(values)) for name, values in self._losses.items()}
            )
        self._losses.clear()

    def _note(self, curves: Curves, values: Point) -> None:
        self.record.history.append({"step": self.record.step, **values})
        curves.add(self.record.history[-1])

    def _validate(self, curves: Curves) -> None:
        held_out = len(self.examples.corpus.held_out)
        if not held_out or not self.team.is_first:
            return
        began = self.budget.elapsed
        self.network.eval()
        in_time = self.budget.clock_for("scoring, so the last checkpoint is kept", 2 * SAVING_SECONDS)
        scores = validate(self.predictor, held_out_images(self.examples.corpus, self.recipe, in_time))
        self.record.validation_seconds = self.budget.elapsed - began
        # A round that the clock cut short cannot be compared, so the latest weights stand.
        if scores.pop("images") < held_out:
            self._best_weights = {}
            self.record.best = {}
            return
        self._note(curves, {f"held_out/{name}": score for name, score in scores.items()})
        log.info("Step %d: held-out %s %.1f", self.record.step, *headline(scores))
        if self.supervision.ready and scores["selection_score"] >= self.record.best.get("selection_score", 0):
            self.record.best = {"step": self.record.step, **scores}
            self._best_weights = {
                name: value.cpu().clone() for name, value in self.network.state_dict().items()
            }

    def _save(self) -> None:
        if not self.team.is_first:
            return
        self.record.seconds = self.budget.elapsed
        state = {
            "network": self.network.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "method": self.supervision.state_dict(),
            "record": asdict(self.record),
            "best_weights": self._best_weights,
        }
        with atomic(self.checkpoint) as scratch, scratch.open("wb") as file:
            try:
                torch.save(state, file)
            except RuntimeError as error:  # on a full disk, torch fails again as it closes the file
                raise (error.__context__ or error) from None

    def _resume(self) -> None:
        try:
            state = torch.load(self.checkpoint, map_location="cpu", weights_only=True)
        except (RuntimeError, EOFError, pickle.UnpicklingError) as error:
            raise WildsegError(
                f"{self.checkpoint}: damaged ({reason(error)}); remove it to start again"
            ) from error
        self.network.load_state_dict(state["network"])
        self.optimizer.load_state_dict(state["optimizer"])
        self.supervision.load_state_dict(state["method"])
        self.record = Record(**state["record"])
        self._best_weights = state["best_weights"]
        # Start-up is not charged twice: a run killed near its end must still have time to finish.
        self.budget.started += self.budget.elapsed - self.record.seconds
        log.info("Resuming at step %d", self.record.step)


def _shared(objective: nn.Module, device: torch.device) -> DistributedDataParallel:
    if device.type == "cuda":
        objective = nn.SyncBatchNorm.convert_sync_batchnorm(objective)
    # Heads go unused in a batch with no masks or no stuff.
    return DistributedDataParallel(objective, find_unused_parameters=True)
