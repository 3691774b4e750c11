"""Which runtime runs a model's graphs. torch takes seconds to import, so it comes in only if it is chosen."""

import os
import shutil
from collections.abc import Sequence

from wildseg.runtime.cache import compiled_runners
from wildseg.runtime.graph import Graph, Runners
from wildseg.support.errors import unknown_name

_ENGINES = ("auto", "torch")


def open_runners(graphs: Sequence[Graph], device: str | None, *, may_compile: bool) -> Runners:
    if any(graph.file for graph in graphs) or (_wants_compiled(device) and may_compile):
        return compiled_runners(graphs)
    from wildseg.runtime.devices import choose_device
    from wildseg.runtime.eager import eager_runners

    return eager_runners(graphs, choose_device(device))


def _wants_compiled(device: str | None) -> bool:
    engine = os.environ.get("WILDSEG_ENGINE") or "auto"
    if engine not in _ENGINES:
        raise unknown_name("WILDSEG_ENGINE", engine, _ENGINES)
    if device is None and shutil.which("nvidia-smi"):  # only then is it worth importing torch to ask
        from wildseg.runtime.devices import choose_device

        device = choose_device().type
    return engine == "auto" and device in (None, "cpu")
