"""The rounds of `recycle`. Every stage leaves its result on disk, and a finished one is never run again."""

import logging
import math
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from wildseg.core.evidence import Evidence
from wildseg.datasets.labels import Labels
from wildseg.datasets.sources import Sources
from wildseg.media.images import read_image
from wildseg.model.store import SPEC_FILE, open_model
from wildseg.model.views import PLAIN_VIEWS, ImageView
from wildseg.support.errors import WildsegError
from wildseg.support.files import atomic, read_json, write_json
from wildseg.support.jobs import STATE_FOLDER, claim
from wildseg.support.progress import progress_bar
from wildseg.training.base_model import Start
from wildseg.training.budget import Budget, OutOfTime
from wildseg.training.corpus import Corpus
from wildseg.training.feature_cache import FeatureCache
from wildseg.training.recipe import Recipe
from wildseg.training.recycling.judging import is_among, kept_round, thumbnail
from wildseg.training.recycling.label_store import LabelStore
from wildseg.training.recycling.ledger import REPORT_FILE, Ledger, Recycled, RoundScore
from wildseg.training.recycling.members import suits_probe
from wildseg.training.recycling.teacher import Teacher, pseudo_label, teacher_views
from wildseg.training.recycling.unlabelled import gather_images
from wildseg.training.session import Workplace, run_session, warn_of_omissions
from wildseg.training.validation import headline, held_out_images, held_out_scores

log = logging.getLogger(__name__)


# Shares of the time that is left when each stage begins.
_DECODING_SHARE = 0.1
_LABELLING_SHARE = 0.55
_FIRST_ROUND_SHARE = (0.14, 0.4)  # with few labelled images, and with at least as many as unlabelled ones
_FIRST_ROUND_SECONDS = 60.0  # a member that had less has little to teach
_CLOSING_SECONDS = 3.0


@dataclass(frozen=True)
class Plan:
    members: Sequence[Recipe]
    starts: Sequence[Start]  # of each member
    candidates: int  # the first so many are the user's own recipes; any other only teaches
    rounds: int
    minutes: float | None
    ensemble: str

    def trained_in(self, round: int) -> range:
        return range(self.candidates if round == self.rounds else len(self.members))


class Loop:
    def __init__(self, plan: Plan, corpus: Corpus, out: Path, place: Workplace) -> None:
        self._plan = plan
        self._corpus = corpus
        self._out = out
        self._work = out / STATE_FOLDER / "work"
        self._cache_folder = place.shared_cache or self._work / "features"
        self._place = replace(place, shared_cache=self._cache_folder)
        self._team = place.team
        self._settings = plan.members[0].recycling
        self._scoring_seconds = 0.0  # of a member, its loading included

    def run(self, sources: Sources, job: dict[str, str], started: float) -> Recycled:
        is_main = self._team.is_first
        with ExitStack() as stack:
            if is_main:
                stack.enter_context(claim(self._out, job))
                if not (self._out / "rounds").exists():  # what an earlier job left is not ours
                    shutil.rmtree(self._work, ignore_errors=True)
            if not self._team.agreed((self._out / SPEC_FILE).exists()):
                self._ledger = Ledger(
                    self._work / "ledger.json", self._plan.minutes, started, is_writer=is_main
                )
                self._team.wait()  # all have read the same notes
                self._run_rounds(sources)
                if is_main:
                    self._hand_back()
            # gloo can abort a process that exits straight after a broadcast.
            self._team.wait()
            if not is_main:
                return Recycled(self._out, (), ())
            shutil.rmtree(self._work, ignore_errors=True)
            warn_of_omissions(self._out)
            report = read_json(self._out / REPORT_FILE)
            return Recycled(
                self._out, tuple(RoundScore(**row) for row in report["scores"]), tuple(report["faults"])
            )

    def _run_rounds(self, sources: Sources) -> None:
        images = self._unlabelled_images(sources)
        corpus = self._corpus
        low, high = _FIRST_ROUND_SHARE
        share = low + (high - low) * min(len(corpus.training) / len(images), 1)
        share = max(share, min(_FIRST_ROUND_SECONDS * len(self._plan.members) / self._ledger.seconds, 0.5))
        for member in self._plan.trained_in(0):
            self._train(0, member, corpus, share / len(self._plan.members))
        for round in range(1, self._plan.rounds + 1):
            try:
                store, images = self._label(round, images)
                mixed = corpus.with_pseudo_labels(
                    [store.sample(i) for i in images], self._settings.labelled_share
                )
                for member in self._plan.trained_in(round):
                    later = (
                        sum(len(self._plan.trained_in(r)) for r in range(round, self._plan.rounds + 1))
                        - member
                    )
                    # Each later round labels again, which is given as long as one member's training.
                    self._train(round, member, mixed, 1 / (later + self._plan.rounds - round))
            except OutOfTime:
                log.warning("The time ran out in round %d; more --minutes would allow it", round)
                return

    def _unlabelled_images(self, sources: Sources) -> list[Path]:
        listing = self._work / "images.json"
        if self._team.is_first and not listing.exists():
            labelled = [sample.image_path for sample in (*self._corpus.training, *self._corpus.held_out)]
            seconds = _DECODING_SHARE * self._ledger.left
            faults: list[str] = []
            found = gather_images(
                sources, labelled, self._work / "frames", self._settings.frames_per_second, seconds, faults
            )
            self._report(faults)
            write_json(listing, [str(path) for path in found])
        self._team.wait()
        if not (images := [Path(path) for path in read_json(listing)]):
            raise WildsegError("--unlabelled has no image that can be read and is not labelled already")
        return images

    def _train(self, round: int, member: int, corpus: Corpus, share_of_time: float) -> None:
        recipe = self._plan.members[member]
        folder = self._folder(round, member)
        name = f"{round}/{member}"

        def allot() -> tuple[float, float]:
            reserve = _CLOSING_SECONDS + self._scoring_seconds
            return self._ledger.spent, share_of_time * self._ledger.left - reserve

        began, seconds = self._once(f"time {name}", allot)
        if not self._team.agreed((folder / SPEC_FILE).exists()):
            if seconds <= 0:
                raise OutOfTime("the time ran out before the first step; give more --minutes")
            log.info("Round %d: training member %d", round, member + 1)
            schedule = replace(recipe.schedule, minutes=seconds / 60 if math.isfinite(seconds) else None)
            recipe = replace(recipe, schedule=schedule, seed=recipe.seed + round * len(self._plan.members))
            # Members are judged by their own classes, so only the one that is handed back gets the base.
            earlier = open_model(self._folder(round - 1, member)) if round else None
            start = Start(earlier or self._plan.starts[member].continued)
            run_session(corpus, recipe, Budget(schedule, time.monotonic()), folder, self._place, start)
            self._ledger.charge_up_to(began + 60 * open_model(folder).spec.training["minutes"])
        pseudo_labelled = len(corpus.training) - corpus.labelled
        began = time.monotonic()
        self._once(
            f"score {name}",
            lambda: self._score(round, folder.name, self._teacher([folder], PLAIN_VIEWS), pseudo_labelled),
        )
        self._scoring_seconds = max(self._scoring_seconds, time.monotonic() - began)

    def _label(self, round: int, images: list[Path]) -> tuple[LabelStore, list[Path]]:
        """As many images as the time allows. Each process takes its own share of them."""
        store = LabelStore(self._work / f"labels-{round}", self._corpus.classes)
        if f"labelled {round}" not in self._ledger.notes:
            share = _LABELLING_SHARE if round == 1 else _LABELLING_SHARE / 2
            deadline = self._once(f"deadline {round}", lambda: self._ledger.spent + share * self._ledger.left)
            folders = [self._folder(round - 1, member) for member in self._plan.trained_in(round - 1)]
            teacher = self._teacher(folders, teacher_views(self._settings))
            if round == 1 and self._settings.balance and self._corpus.classes.stuff:  # students inherit it
                teacher = teacher.balanced(self._corpus, self._plan.members[0])
            if suits_probe(self._corpus, self._plan.members[0]):
                teacher = teacher.with_probe(self._corpus, self._plan.members[0])
            trained_on = self._ledger.notes[f"score {round - 1}/0"]["pseudo_labelled"]
            self._once(
                f"score {round - 1}/teacher", lambda: self._score(round - 1, "teacher", teacher, trained_on)
            )
            own = self._team.own(images)
            self._report(self._team.joined(self._write_labels(teacher, store, own, deadline)))
        count = self._once(f"labelled {round}", lambda: sum(map(store.has, images)))
        log.info("Round %d: the teacher labelled %d of %d images", round, count, len(images))
        if not count:
            raise OutOfTime
        return store, [image for image in images if store.has(image)]

    def _write_labels(
        self, teacher: Teacher, store: LabelStore, images: list[Path], deadline: float
    ) -> list[str]:
        faults = []
        judges = np.array([thumbnail(read_image(sample.image_path)) for sample in self._corpus.held_out])
        with progress_bar(shown=self._team.is_first) as bar:
            for image in bar.track(images, description="Labelling"):
                if self._ledger.spent > deadline:
                    break
                if not store.has(image):
                    try:
                        photo = read_image(image)
                    except WildsegError as error:
                        faults.append(str(error))
                        continue
                    if is_among(photo, judges):
                        continue
                    evidence = teacher.predict(photo, keeps_doubtful=True)
                    store.add(
                        image,
                        pseudo_label(evidence, teacher.thresholds, self._settings.threshold, photo.shape[:2]),
                    )
                    self._ledger.write()
        return faults

    def _teacher(self, folders: Sequence[Path], views: Sequence[ImageView]) -> Teacher:
        cache = FeatureCache(
            self._cache_folder, 1e9 * self._plan.members[0].cache_gb, writers=self._team.size
        )
        return Teacher.of(folders, views, self._plan.ensemble, self._place.device, cache)

    def _score(self, round: int, name: str, teacher: Teacher, pseudo_labelled: int) -> dict[str, Any]:
        corpus = self._corpus
        image_scores = []

        def predictions() -> Iterator[tuple[Labels, Evidence]]:
            for image in held_out_images(corpus, self._plan.members[0]):
                pair = image.truth, teacher.predict(image.photo)
                alone = held_out_scores([pair], corpus.classes, teacher.thresholds)
                image_scores.append(alone["selection_score"])
                yield pair

        scores = held_out_scores(predictions(), corpus.classes, teacher.thresholds)
        log.info("Round %d, %s: held-out %s %.1f", round, name, *headline(scores))
        row = RoundScore(round, name, *headline(scores), scores["selection_score"], pseudo_labelled)
        return asdict(replace(row, image_scores=image_scores))

    def _hand_back(self) -> None:
        """One of the user's recipes, from any round."""
        rows = [RoundScore(**row) for key, row in self._ledger.notes.items() if key.startswith("score ")]
        names = [self._folder(0, member).name for member in range(self._plan.candidates)]
        best = kept_round([row for row in rows if row.model in names])
        member = names.index(best.model)
        model = open_model(self._folder(best.round, member))
        if not best.round:
            log.warning("No round beat the model that was trained on the labels alone, so that one is kept")
        scores = [asdict(replace(row, is_kept=row is best)) for row in rows]
        write_json(
            self._out / REPORT_FILE,
            {"scores": scores, "faults": self._ledger.notes.get("faults", [])},
            indent=1,
        )
        for path in model.folder.glob("*.*"):
            if path.is_file() and path.name != SPEC_FILE:
                with atomic(self._out / path.name) as scratch:
                    shutil.copyfile(path, scratch)
        training = model.spec.training | {"recycling_round": best.round}
        self._plan.starts[member].finish(self._out, replace(model.spec, training=training))

    def _once[T](self, key: str, compute: Callable[[], T]) -> T:
        """Computed by the first process, and the same for all processes and after any interruption."""
        if key not in self._ledger.notes:
            value = compute() if self._team.is_first else None
            self._ledger.write(**{key: self._team.agreed(value)})
        return self._ledger.notes[key]

    def _report(self, faults: list[str]) -> None:
        if self._team.is_first:
            for fault in faults:
                log.error("%s", fault)
            self._ledger.write(faults=list(dict.fromkeys([*self._ledger.notes.get("faults", []), *faults])))

    def _folder(self, round: int, member: int) -> Path:
        return self._out / "rounds" / str(round) / f"member-{member + 1}"
