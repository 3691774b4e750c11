"""Bring what earlier versions stored up to date, as it is read."""

import re


def current_weights[T](weights: dict[str, T]) -> dict[str, T]:
    """Up to format version 2, the quick network's locator was called its finder."""
    if not any(name.startswith("finder.proposer.") for name in weights):
        return weights
    return {
        re.sub(r"^(scout\.)?finder\.", r"\1locator.", name): value
        for name, value in weights.items()
        if name != "scout.steps"
    }
