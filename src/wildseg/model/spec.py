"""What model.json says of a model."""

from dataclasses import dataclass, field, replace
from typing import Any

from wildseg.core.classes import Category, ClassTable
from wildseg.core.thresholds import Thresholds
from wildseg.methods.config import MethodConfig
from wildseg.methods.method import open_method
from wildseg.model.exemplars import ExemplarConfig
from wildseg.model.species import SpeciesConfig
from wildseg.model.views import PLAIN_VIEWS, ImageView
from wildseg.networks.config import NetworkConfig
from wildseg.networks.family import Family, family_of
from wildseg.networks.frozen.graphs import classifier_graph, detector_graph
from wildseg.runtime.graph import Graph, Weights


@dataclass(frozen=True)
class ModelSpec:
    network: NetworkConfig
    method: MethodConfig
    thresholds: Thresholds
    classes: ClassTable
    training: dict[str, Any] = field(default_factory=dict)  # how it was made; nothing depends on it
    exemplars: ExemplarConfig | None = None
    species: SpeciesConfig | None = None
    taught: tuple[Category, ...] = ()  # classes that only exemplars know; their ids are above all others
    refiner: str | None = None  # a SAM 2.1 that redraws the objects' masks
    views: tuple[ImageView, ...] = PLAIN_VIEWS
    base: ModelSpec | None = None  # a second source, for all that this model does not claim
    is_finder: bool = False  # a base that lends only its unknown objects

    @property
    def family(self) -> Family:
        return family_of(self.network)(self.network, open_method(self.method), self.classes)

    @property
    def describer_name(self) -> str:
        """The DINOv2 that its exemplars come from, or would."""
        if self.exemplars:
            return self.exemplars.backbone
        return self.network.backbone if self.family.has_frozen_trunk else NetworkConfig.backbone

    @property
    def all_classes(self) -> ClassTable:
        """A base's classes keep their ids."""
        classes = self.classes
        if self.base and not self.base.is_finder:
            classes = ClassTable.union([self.base.all_classes, classes])
        return replace(classes, known=(*classes.known, *self.taught))

    def as_finder(self) -> ModelSpec:
        return replace(self, exemplars=None, is_finder=True)

    def on_base(self, base: ModelSpec) -> ModelSpec:
        """The base's thresholds hold for all but this model's own objects, so that its results stay."""
        own = {
            name: getattr(self.thresholds, name)
            for name in ("known", "reject", "familiar_share", "mask_weight")
        }
        return replace(self, base=base, thresholds=replace(base.thresholds, **own))

    def graphs(self, trained: Weights) -> list[Graph]:
        graphs = self.family.graphs(trained)
        if self.network.detector and not self.is_finder:
            graphs.append(detector_graph(self.network.detector, self.classes.things))
        if self.exemplars:
            graphs += self.exemplars.graphs()
        if self.species:
            graphs.append(classifier_graph(self.species.classifier))
        return graphs
