"""Print model/animals.tsv: WordNet's animals, and the output of the ImageNet-21k classifier for each.

python benchmarks/animal_table.py WORDNET_3_0/data.noun
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from timm.data import ImageNetInfo

# Chordates and invertebrates. Other branches go by role, as "pet" and "lamb" do, and name no species.
ROOTS = ("01466257", "01905661")


def main() -> None:
    outputs = {name[1:]: place for place, name in enumerate(ImageNetInfo("imagenet-21k").label_names())}
    names = {}
    kinds = defaultdict(list)
    for line in Path(sys.argv[1]).read_text(encoding="utf-8").splitlines():
        if line.startswith(" "):
            print("#", line.strip().partition(" ")[2].strip())  # the licence
            continue
        synset, _, _, count, *fields = line.partition(" | ")[0].split()
        names[synset] = [word.replace("_", " ").lower() for word in fields[: 2 * int(count, 16) : 2]]
        for place in (place for place, field in enumerate(fields) if field == "@"):
            kinds[fields[place + 1]].append(synset)

    def rows(synset: str, depth: int) -> Iterator[str]:
        below = [row for kind in kinds[synset] for row in rows(kind, depth + 1)]
        if below or synset in outputs:
            yield f"{depth}\t{outputs.get(synset, '')}\t{','.join(names[synset])}"
            yield from below

    print("# Depth, output and names. The kinds of an animal are the deeper rows that follow it.")
    print(*(row for root in ROOTS for row in rows(root, 0)), sep="\n")


if __name__ == "__main__":
    main()
