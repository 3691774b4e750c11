"""Everyday words for COCO's stuff classes, whose names record how its authors merged them."""

_SUFFIXED = {
    "-stuff": "door mirror",
    "-other": "water window",
    "-merged": "cabinet ceiling dirt fence grass mountain paper pavement rock rug table tree",
    "-other-merged": "building floor food sky wall",
}
PLAIN_NAMES = {word + suffix: word for suffix, words in _SUFFIXED.items() for word in words.split()} | {
    "floor-wood": "wooden floor",
    "playingfield": "playing field",
    "wall-brick": "brick wall",
    "wall-stone": "stone wall",
    "wall-tile": "tiled wall",
    "wall-wood": "wooden wall",
    "window-blind": "window blind",
}
