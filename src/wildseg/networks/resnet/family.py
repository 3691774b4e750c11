"""The paper's network, trained end to end."""

from typing import TYPE_CHECKING, ClassVar

from wildseg.networks.family import TRUNK
from wildseg.networks.fpn.family import FpnFamily
from wildseg.runtime.graph import IMAGE, Graph, Input, Weights, later

if TYPE_CHECKING:
    from wildseg.networks.network import Network


class Resnet(FpnFamily):
    features: ClassVar = {"pixels": Input((2, 3))}
    maps: ClassVar = {f"p{level}_map": Input((2, 3)) for level in range(2, 6)}

    def build(self, *, pretrained: bool) -> Network:
        from wildseg.networks.resnet.network import ResnetNetwork

        return ResnetNetwork(self, pretrained=pretrained)

    def trunk(self) -> Graph:
        weights = Weights(later("wildseg.networks.resnet.network:PixelTrunk"))
        return Graph(TRUNK, weights, {"image": IMAGE}, ("pixels",), features=("pixels",))
