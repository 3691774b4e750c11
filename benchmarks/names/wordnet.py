"""Which outputs of an ImageNet-21k classifier speak for each everyday word."""

from collections import defaultdict
from pathlib import Path

from timm.data import ImageNetInfo

VOCABULARY = Path(__file__).with_name("vocabulary.txt")
THING_FILES = {"05", "06", "13", "20"}  # WordNet's animals, artefacts, foods and plants


class WordNet:
    def __init__(self, folder: Path) -> None:
        self.senses, self.wider, self.first_name, self.file = {}, {}, {}, {}
        self.licence = [line.split(maxsplit=1)[1:] for line in _lines(folder / "data.noun") if line[0] == " "]
        for fields in _rows(folder / "index.noun"):
            self.senses[fields[0].replace("_", " ")] = fields[-int(fields[2]) :]
        for synset, file, _, _, name, *fields in _rows(folder / "data.noun"):
            self.first_name[synset] = name.replace("_", " ").lower()
            self.file[synset] = file
            self.wider[synset] = [fields[place + 1] for place, field in enumerate(fields) if field == "@"]

    def synsets(self, noun: str) -> list[str]:
        """The numbered sense; or else the first that is a thing, and other things chiefly called so."""
        name, _, number = noun.partition("#")
        senses = self.senses[name]
        if number:
            return [senses[int(number) - 1]]
        things = [synset for synset in senses if self.file[synset] in THING_FILES] or senses[:1]
        return [things[0], *(synset for synset in things[1:] if self.first_name[synset] == name)]


def outputs_by_word(wordnet: WordNet) -> dict[str, list[int]]:
    """An output goes to the nearest word above it in WordNet's tree."""
    entries = (entry for line in _lines(VOCABULARY) if line[0] != "#" for entry in line.split(", "))
    words = {}
    outputs = defaultdict(list)
    for word, _, nouns in (entry.partition(" = ") for entry in entries):
        for noun in (nouns or word).split(" + "):
            words |= dict.fromkeys(wordnet.synsets(noun), word)
        outputs[word] = []
    for output, label in enumerate(ImageNetInfo("imagenet-21k").label_names()):
        level = [label[1:]]
        while level and not words.keys() & level:
            level = [wider for synset in level for wider in wordnet.wider[synset]]
        if level:
            outputs[next(words[synset] for synset in level if synset in words)].append(output)
    return outputs


def _lines(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8").splitlines()


def _rows(path: Path) -> list[list[str]]:
    return [line.partition(" | ")[0].split() for line in _lines(path) if line[0] != " "]
