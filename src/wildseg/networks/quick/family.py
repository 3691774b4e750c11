"""Light heads on a frozen trunk."""

from typing import TYPE_CHECKING, ClassVar

from wildseg.methods.method import Method
from wildseg.networks.config import NetworkConfig
from wildseg.networks.family import TRUNK
from wildseg.networks.fpn.family import FpnFamily
from wildseg.networks.sampling import Sampling
from wildseg.runtime.graph import IMAGE, Graph, Input, Weights, later
from wildseg.support.errors import WildsegError

if TYPE_CHECKING:
    from wildseg.networks.network import Network

_GRID = Input((0, 1))  # (h, w, C)


class Quick(FpnFamily):
    has_frozen_trunk = True
    features: ClassVar = {"tokens": _GRID, "detail8": _GRID, "detail4": _GRID}
    maps: ClassVar = {
        "tokens_map": _GRID,
        "fine_map": Input((1, 2)),
        "detail8_map": _GRID,
        "detail4_map": _GRID,
    }

    @classmethod
    def check(cls, config: NetworkConfig, method: Method, sampling: Sampling) -> None:
        super().check(config, method, sampling)
        if config.detail is None:
            raise WildsegError("the quick network needs network.detail")
        if config.scout_steps:
            raise WildsegError("network.scout_steps is gone; network.finder_width takes its place")
        if (config.finder_width or 0) % 64:
            raise WildsegError("network.finder_width must be a multiple of 64")

    @property
    def finder_width(self) -> int | None:
        return self.config.finder_width if self._goes_beyond_the_paper else None

    @property
    def has_scout(self) -> bool:
        return bool(self.config.scout_steps) and self._goes_beyond_the_paper

    @property
    def _goes_beyond_the_paper(self) -> bool:
        """The other methods are baselines, and stay as published."""
        return self.method.learns_objectness and bool(self.classes.things)

    def build(self, *, pretrained: bool) -> Network:
        from wildseg.networks.quick.network import QuickNetwork

        return QuickNetwork(self, finder_width=self.finder_width, has_scout=self.has_scout)

    def trunk(self) -> Graph:
        parts = self.config.backbone, str(self.config.detail)
        weights = Weights(later("wildseg.networks.quick.trunk:FrozenTrunk", *parts), parts)
        names = tuple(self.features)
        return Graph(TRUNK, weights, {"image": IMAGE}, names, features=names, precision="bfloat16")

    def graphs(self, trained: Weights) -> list[Graph]:
        graphs = super().graphs(trained)
        if self.finder_width:
            outputs = ("boxes_xyxy", "fit", "kinds")
            graphs.append(Graph("finder", trained, self.features, outputs, "run_finder"))
        if self.has_scout:
            inputs = {"tokens": _GRID, "detail8": _GRID}
            graphs.append(Graph("scout", trained, inputs, ("boxes_xyxy", "scores"), "run_scout"))
        return graphs
