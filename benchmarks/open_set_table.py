"""Train and score every open-set method on the quick network, and print the table for the docs.

python benchmarks/open_set_table.py COCO_ROOT [MORE_DATA...] --out runs/table --jobs 2

Rows share one feature cache and get the same number of steps. The same command resumes.
"""

import argparse
import logging
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import wildseg
from wildseg.metrics.report import Report
from wildseg.support.files import read_json


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    paper: str  # known / unknown PQ on full COCO, with ResNet-50
    changes: tuple[str, ...] = ()
    split: str = "k20"
    hides: bool = True
    minutes: float | None = None  # in place of the common number of steps


def baseline(name: str, title: str, paper: str) -> Row:
    return Row(name, title, paper, (f"method.name={name}",))


SUPERVISED = ("method.name=supervised", "start_from=false")
ACCEPT_ALL = ("method.delta=0", "method.component_delta=0")
DUAL_DECISION = Row("dual-decision", "**Dual decision**", "37.1 / 21.4")
ROWS = (
    Row("supervised", "Supervised (all labels)", "39.4 / –", SUPERVISED, hides=False),
    baseline("void-ignorance", "Void-ignorance", "– / 3.7"),
    baseline("void-background", "Void-background", "– / 4.3"),
    baseline("void-suppression", "Void-suppression", "37.5 / 7.2"),
    baseline("void-train", "Void-train", "36.8 / 7.5"),
    Row("eopsn", "EOPSN", "37.4 / 11.3", ("method.name=eopsn", "thresholds.objectness=0.1")),
    DUAL_DECISION,
    Row("no-pseudo-labels", "… no pseudo-labels", "– / 19.5", ("method.pseudo_labels=false",)),
    Row("accept-all", "… every void box accepted", "much worse", ACCEPT_ALL),
    Row("delta-0.5", "… delta 0.5", "–", ("method.delta=0.5",)),
    Row("paper-losses", "… losses as printed", "–", ("method.objectness_loss=paper",)),
    Row("20-minutes", "Dual decision, 20 minutes", "37.1 / 21.4", minutes=20),
    Row("k10", "Dual decision", "37.7 / 24.5", split="k10"),
    Row("k5", "Dual decision", "38.1 / 30.2", split="k5"),
    Row("zero-shot", "Dual decision", "35.8 / 30.2; unseen 9.3", split="zero-shot"),
)  # fmt: skip


def run_row(row: Row, options: argparse.Namespace) -> None:
    model, results = options.out / row.name / "model", options.out / row.name / "results"
    budget = ["--minutes", row.minutes] if row.minutes else ["--steps", options.steps]
    hidden = ["--unknown", row.split] if row.hides else []
    plain = ("validation.rounds=1", "exemplars=0", "network.finder_width=false")  # the methods alone
    changes = [f"--set={change}" for change in (*row.changes, *plain)]
    train = ["train", *options.data, "--out", model, "--cache", options.cache, *budget, *hidden, *changes]
    train.append("--set=validation.own_split=false")  # that split is the one to be scored
    segment = ["segment", options.data[0], "--model", model, "--out", results, "--no-overlays"]
    threads = {"OMP_NUM_THREADS": str(max((os.cpu_count() or 1) // options.jobs, 1))}
    for arguments in () if (results / "panoptic.json").exists() else (train, segment):
        command = [sys.executable, "-m", "wildseg", *map(str, arguments)]
        subprocess.run(command, check=True, env=os.environ | threads, stdout=sys.stderr)


def with_interval(report: Report, group: str) -> str:
    score = report[group]
    return "{:.1f} ({:.1f} to {:.1f})".format(score.pq, *score.pq_interval)


def table_line(row: Row, options: argparse.Namespace) -> str:
    compared = row.hides and row.split == DUAL_DECISION.split and row is not DUAL_DECISION
    other = options.out / DUAL_DECISION.name / "results" if compared else None
    report = wildseg.evaluate(
        options.data[0], options.out / row.name / "results", unknown=row.split, baseline=other
    )
    unknown, change = with_interval(report, "unknown"), ""
    if "unseen" in report.groups:
        unknown += f"; unseen {with_interval(report, 'unseen')}"
    if compared:
        difference = report.difference["unknown"]
        change = "{:+.1f} ({:.1f} to {:.1f})".format(difference.pq, *difference.pq_interval)
    found = f"{report['unknown'].recall:.0f} / {report['unknown'].precision or 0:.0f}"
    cells = [
        row.split,
        row.title,
        f"{read_json(options.out / row.name / 'model/model.json')['training']['minutes']:.1f}",
        with_interval(report, "all"),
        f"{report['things'].pq:.1f} / {report['stuff'].pq:.1f}",
        *((unknown, found, change) if row.hides else (f"as known classes: {unknown}", found, "")),
        row.paper,
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, nargs="+", help="all are trained on; the first one's val is scored"
    )
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--cache", type=Path, help="by default OUT/features")
    parser.add_argument("--steps", type=int, default=800)
    parser.add_argument("--jobs", type=int, default=1, help="rows to run at a time; they divide the cores")
    parser.add_argument("--rows", nargs="+", choices=[row.name for row in ROWS], help="train only these")
    options = parser.parse_args()
    options.cache = options.cache or options.out / "features"
    logging.getLogger("wildseg").setLevel(logging.ERROR)

    by_name = {row.name: row for row in ROWS}
    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(lambda name: run_row(by_name[name], options), options.rows or by_name))
    if not options.rows:
        titles = [
            "Split", "Method", "Minutes", "Known PQ", "Things / stuff PQ", "Unknown PQ", "Recall / precision",
            "Unknown PQ against the dual decision", "Paper: known / unknown PQ",
        ]  # fmt: skip
        print(f"| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
        for row in ROWS:
            print(table_line(row, options))


if __name__ == "__main__":
    main()
