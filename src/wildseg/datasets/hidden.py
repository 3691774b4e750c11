"""Which classes are hidden from training and scored as unknown (the paper's splits, or any names)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from wildseg.core.classes import ClassTable, tidy_name
from wildseg.datasets.samples import Dataset
from wildseg.support.errors import WildsegError, unknown_name

_K5 = frozenset({"car", "cow", "pizza", "toilet"})
_K10 = _K5 | {"boat", "tie", "zebra", "stop sign"}
_K20 = _K10 | {"dining table", "banana", "bicycle", "cake", "sink", "cat", "keyboard", "bear"}
_UNSEEN = frozenset({
    "hair drier", "toaster", "parking meter", "bear", "scissors", "microwave", "fire hydrant", "toothbrush",
    "stop sign", "mouse", "refrigerator", "snowboard", "frisbee", "keyboard", "hot dog", "baseball bat",
})  # fmt: skip

HiddenSpec = str | Sequence[str] | None


@dataclass(frozen=True)
class HiddenClasses:
    """`unknown` classes are in the training images, unlabelled. `unseen` ones are in none of them."""

    unknown: frozenset[str] = frozenset()
    unseen: frozenset[str] = frozenset()

    @property
    def names(self) -> frozenset[str]:
        return self.unknown | self.unseen

    def apply(self, dataset: Dataset) -> Dataset:
        """Training data with no trace of the hidden classes."""
        samples = tuple(
            sample
            for sample in dataset.samples
            if not any(a.category.name in self.unseen and not a.iscrowd for a in sample.annotations)
        )
        return replace(dataset, samples=samples).without(self.names)


SPLITS = {
    "k5": HiddenClasses(_K5),
    "k10": HiddenClasses(_K10),
    "k20": HiddenClasses(_K20),
    "zero-shot": HiddenClasses(_K5, _UNSEEN),
}


def parse_hidden(spec: HiddenSpec, classes: ClassTable) -> HiddenClasses:
    """A split's name, or class names in a list or with commas between them."""
    if spec is None:
        return HiddenClasses()
    names = list(_names([spec] if isinstance(spec, str) else spec, classes))
    if len(names) == 1 and names[0].lower() in SPLITS and names[0] not in classes.by_name:
        hidden = SPLITS[names[0].lower()]
        if not hidden.names & classes.by_name.keys():
            raise WildsegError(f"the split {names[0]!r} hides COCO classes, and the data has none of them")
        return hidden
    if not names:
        raise WildsegError("--unknown needs a split (k5, k10, k20, zero-shot) or class names")
    for name in names:
        if name not in classes.by_name:
            raise unknown_name("split or class", name, [*SPLITS, *classes.by_name])
        if not classes[name].isthing:
            raise WildsegError(f"{name!r} is stuff; only things can be unknown objects")
    return HiddenClasses(frozenset(names))


def _names(entries: Iterable[str], classes: ClassTable) -> Iterable[str]:
    for entry in map(tidy_name, entries):
        yield from [entry] if entry in classes.by_name else filter(None, map(str.strip, entry.split(",")))
