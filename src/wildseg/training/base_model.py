"""`--model BASE`: a run builds on a finished model, whose classes stay."""

from dataclasses import dataclass, replace
from pathlib import Path

from wildseg.core.classes import ClassTable
from wildseg.model.spec import ModelSpec
from wildseg.model.store import DEFAULT_MODEL, StoredModel, open_model, write_spec
from wildseg.networks.config import NetworkConfig
from wildseg.support.files import PathLike, digest
from wildseg.training.corpus import Corpus
from wildseg.training.recipe import Recipe
from wildseg.training.unseen import check_unseen


@dataclass(frozen=True)
class Start:
    continued: StoredModel | None = None  # of the same network and classes: all its weights go on training
    base: StoredModel | None = None  # stays as it is, under the new model

    def fingerprint(self) -> str:
        return digest([model and model.fingerprint() for model in (self.continued, self.base)])

    def finish(self, out: Path, spec: ModelSpec) -> None:
        """Last of all, since model.json marks the model as whole."""
        if self.base:
            self.base.copy_as_base(out)
            spec = spec.on_base(self.base.spec)
        write_spec(out, spec)


def starting_from(name: PathLike | None, corpus: Corpus, recipe: Recipe) -> tuple[Start, Recipe]:
    """A model of the data's own classes goes on training. Any other becomes the base."""
    if name is None:
        return Start(), recipe
    if corpus.hidden.names:
        check_unseen(name, corpus.hidden)
    model = open_model(name)
    spec = model.spec
    ClassTable.union([spec.all_classes, corpus.classes])  # refuses a thing that the other has as stuff
    is_alike = not model.is_exported and pretrained_parts(spec.network) == pretrained_parts(recipe.network)
    if is_alike and recipe.start_from in (None, DEFAULT_MODEL):
        recipe = replace(recipe, start_from=str(name))
    if is_alike and _can_continue(spec, corpus, recipe):
        return Start(model, model.base), recipe
    return Start(base=model), recipe


def pretrained_parts(config: NetworkConfig) -> tuple[str | None, ...]:
    config = config.pinned()
    return config.architecture, config.backbone, config.detail


def _can_continue(spec: ModelSpec, corpus: Corpus, recipe: Recipe) -> bool:
    def rows(classes: ClassTable) -> list[str]:
        return [category.name for category in (*classes.things, *classes.stuff)]

    network = replace(recipe.network.pinned(), size=spec.network.size)
    is_same_network = spec.network.pinned() == network and spec.method.name == recipe.method.name
    return is_same_network and rows(spec.classes) == rows(corpus.classes) and not spec.taught
