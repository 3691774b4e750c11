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

    @property
    def has_scout(self) -> bool:
        """The other methods are baselines, and stay as published."""
        return bool(self.method.learns_objectness and self.config.scout_steps and self.classes.things)

    def build(self, *, pretrained: bool) -> Network:
        from wildseg.networks.quick.network import QuickNetwork

        return QuickNetwork(self, has_scout=self.has_scout)

    def trunk(self) -> Graph:
        parts = self.config.backbone, str(self.config.detail)
        weights = Weights(later("wildseg.networks.quick.trunk:FrozenTrunk", *parts), parts)
        names = tuple(self.features)
        return Graph(TRUNK, weights, {"image": IMAGE}, names, features=names, precision="bfloat16")

    def graphs(self, trained: Weights) -> list[Graph]:
        inputs = {"tokens": _GRID, "detail8": _GRID}
        scout = Graph("scout", trained, inputs, ("boxes_xyxy", "scores"), "run_scout")
        return super().graphs(trained) + ([scout] if self.has_scout else [])
