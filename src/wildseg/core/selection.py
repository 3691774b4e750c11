"""Which segments a user wants."""

from collections.abc import Iterable
from dataclasses import dataclass

from wildseg.core.classes import Category, ClassTable, tidy_name
from wildseg.core.segment import Segment
from wildseg.support.errors import WildsegError, unknown_name

Names = str | Iterable[str]


@dataclass(frozen=True)
class Selection:
    """A class goes by its own name, and by the plain one that overlays show."""

    names: tuple[str, ...] | None = None  # None for every class
    min_score: float = 0.0

    @classmethod
    def of(cls, classes: Names | None, min_score: float, among: ClassTable | None) -> Selection:
        """One string has commas between its names, unless it is a class's name."""
        if not 0 <= min_score <= 1:
            raise WildsegError(f"the least score must be between 0 and 1, not {min_score}")
        if classes is None:
            return cls(None, float(min_score))
        valid = [name for category in among or () for name in (category.name, category.plain_name)]
        if isinstance(classes, str):
            classes = [classes] if classes in valid else classes.strip(", ").split(",")
        names = sorted({tidy_name(str(name)) for name in classes})
        for name in names:
            if valid and name not in valid:
                raise unknown_name("class", name, valid)
        return cls(tuple(names), float(min_score))

    def has_class(self, category: Category) -> bool:
        return self.names is None or category.name in self.names or category.plain_name in self.names

    def __call__(self, segment: Segment) -> bool:
        return segment.score >= self.min_score and self.has_class(segment.category)


EVERYTHING = Selection()
