"""The open-set method and its settings. Defaults are those of the authors' code."""

from dataclasses import dataclass
from typing import Literal

from wildseg.methods import METHODS
from wildseg.support.errors import unknown_name
from wildseg.support.settings import Amount, Count, Positive, Share


@dataclass(frozen=True)
class EopsnConfig:
    start: Share = 0.6  # of the schedule; void suppression alone comes first
    slots: Positive = 128  # for discovered classes
    cluster_every: Positive = 200  # steps
    clusters: Positive = 128
    kept_clusters: Positive = 12
    cluster_score: Share = 0.9  # the mean proposal score that a cluster needs
    member_score: Share = 0.95
    max_distance: Amount = 0.15  # 1 - cosine, between exemplars of one class


@dataclass(frozen=True)
class MethodConfig:
    name: str = "dual-decision"
    pseudo_labels: bool = True
    delta: Share = 0.9  # a sampled void proposal with this objectness counts as an object; 0 accepts all
    component_delta: Share = 0.5  # the same, for the box of a void region
    min_component_side: Count = 0  # pixels
    void_share: Share = 0.5  # a box with more of its area on void is no background
    objectness_loss: Literal["fused", "paper"] = "fused"
    eopsn: EopsnConfig = EopsnConfig()

    def __post_init__(self) -> None:
        if self.name not in METHODS:
            raise unknown_name("method.name", self.name, METHODS)
