"""The half of a family that trains: its module, and its losses."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import ClassVar, NamedTuple

from torch import Tensor, nn

from wildseg.core.classes import ClassTable
from wildseg.methods.supervision import SampleView
from wildseg.networks.config import Blueprint
from wildseg.networks.sampling import Sampling
from wildseg.networks.targets import Targets

# One image's input, by name: the outputs of the family's trunk, or with no trunk, "image".
type Features = dict[str, Tensor]


class DataFacts(NamedTuple):
    class_counts: Mapping[str, int]  # of annotations, by name
    boxes_as_masks: bool  # there are no masks to learn from, and none were inherited


class Network(nn.Module, ABC):
    """The weights that a model folder stores."""

    label_stride: ClassVar[int] = 1  # of its `Targets`
    class_specific: ClassVar[
        tuple[str, ...]
    ] = ()  # the starts of weights' names; all others serve any classes

    borrows_finder = False  # it keeps one that learnt beside other classes

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.blueprint = blueprint

    @abstractmethod
    def objective(self, sampling: Sampling, data: DataFacts) -> Objective: ...

    def inherit(self, weights: dict[str, Tensor], classes: ClassTable) -> Collection[str]:
        """Start from a model of other `classes`. Returns the weights that should then move slowly."""
        shared = {name: value for name, value in weights.items() if not name.startswith(self.class_specific)}
        self.load_state_dict(shared, strict=False)
        return shared.keys()

    def continue_from(self, weights: dict[str, Tensor]) -> None:
        """Start from a finished model of the same blueprint."""
        self.load_state_dict(weights)

    def layers_below_top(self, name: str) -> int:
        """Of a weight, for the layer-wise decay of its learning rate."""
        return 0

    def mirrored(self, features: Features) -> Features:
        """For a frozen trunk: its features of the mirrored image, without another pass."""
        raise NotImplementedError

    def after_training(
        self, examples: Iterable[tuple[Features, Targets]], in_time: Callable[[], bool]
    ) -> None:
        """`examples` are the training images that have stuff, shuffled."""

    def stored_weights(self) -> dict[str, Tensor]:
        return {name: value.cpu().contiguous() for name, value in self.state_dict().items()}


class Objective[N: Network](nn.Module, ABC):
    """A module, so that one call of it is all that distributed training has to wrap."""

    def __init__(self, network: N) -> None:
        super().__init__()
        self.network = network
        self.supervision = network.blueprint.method.supervision(len(network.blueprint.classes.things))

    @abstractmethod
    def forward(
        self, features: list[Features], targets: list[Targets], views: list[SampleView]
    ) -> dict[str, Tensor]:
        """One pass's losses, by name."""
