"""A house style: always `x.detach().cpu().numpy()`, so that the line also works on a GPU."""

import ast
from collections.abc import Iterator

from autofix.analysis.hazards import Hazard, HazardKind
from autofix.repair.candidates import Candidate, Scene
from autofix.rewrite import expressions
from autofix.rule import Explanation, Rule


class NumpyOnCpu(Rule):
    name = "acme-numpy-on-cpu"
    summary = "`.numpy()` is called on a tensor that needs a gradient."
    page = "Detach the tensor and copy it to the CPU first."

    def claims(self, hazard: Hazard) -> bool:
        return hazard.kind is HazardKind.TO_NUMPY and hazard.blame.code.endswith(".numpy()")

    def explain(self, hazard: Hazard) -> Explanation:
        return Explanation(
            message="`.numpy()` needs a detached tensor",
            why="The tensor has a graph, which numpy cannot keep.",
            error="Can't call numpy() on Tensor that requires grad",
            saved="it gets its graph here",
            written="converted here",
        )

    def repairs(self, scene: Scene) -> Iterator[Candidate]:
        source, call = scene.locate(scene.hazard.blame) or (None, None)
        if source and isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute):
            edit = expressions.call_method_on(source, call.func.value, "detach().cpu()")
            yield Candidate((edit,), "Call `.detach().cpu()` first.", "The values are the same.")


RULE = NumpyOnCpu()
