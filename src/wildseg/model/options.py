"""What a user can choose about a scene, checked once."""

from dataclasses import dataclass

from wildseg.core.classes import ClassTable
from wildseg.core.selection import Names, Selection
from wildseg.fusion.merge import MergeOptions
from wildseg.media.ignore_mask import IgnoreMask
from wildseg.media.images import ImageSource
from wildseg.model.tiling import tile_side


@dataclass(frozen=True)
class SceneOptions:
    merge: MergeOptions
    selection: Selection
    tta: bool
    tile_side: int | None

    @classmethod
    def of(
        cls,
        among: ClassTable,
        *,
        classes: Names | None,
        min_score: float,
        tta: bool,
        known_only: bool,
        complete: bool,
        ignore: ImageSource | None,
        tile: bool | int = False,
    ) -> SceneOptions:
        mask = None if ignore is None else IgnoreMask(ignore)
        merge = MergeOptions(known_only, complete, mask, is_tiled=bool(tile))
        return cls(merge, Selection.of(classes, min_score, among), tta, tile_side(tile))
