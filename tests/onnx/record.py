"""Records what ONNX says of the operators that docs/onnx.md lists: their schemas, and their values.

    pip install -r tests/bench/requirements.txt
    python tests/onnx/record.py

Values come from ONNX's reference evaluator or from ONNX Runtime. A float16 case is evaluated in
float32 and rounded once.
"""

from __future__ import annotations

import json
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi._pybind_state import get_all_operator_schema

import runtime_operators  # noqa: F401
import standard_operators  # noqa: F401
from case import CASES, NEWEST, Case

REPOSITORY = Path(__file__).parents[2]
SCHEMAS = REPOSITORY / "compiler/crates/frontend/src/onnx/schema.txt"
VALUES = REPOSITORY / "tests/fixtures/onnx_values.npz"
MICROSOFT = "com.microsoft"
# In the order of ONNX's codes for attribute types, from 1.
TYPE_LETTERS = "fistgFISTGxXyY"
# ONNX Runtime adds these to the default domain, from operator set 1.
ADDED_BY_RUNTIME = {"LayerNormalization", "SimplifiedLayerNormalization"}


def qualified(domain: str, name: str) -> str:
    return f"{domain}.{name}" if domain else name


def documented_operators() -> set[str]:
    section = (REPOSITORY / "docs/onnx.md").read_text(encoding="utf-8").split("## Operators")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (.+) \| (.+) \|$", section, re.MULTILINE)[1:]
    return {qualified(MICROSOFT * (MICROSOFT in family), name) for family, names in rows for name in names.split(", ")}


def signature(schema: Any) -> str:
    most = schema.max_input if schema.max_input < 2**31 - 1 else "*"
    attributes = (
        f"{name}:{TYPE_LETTERS[int(attribute.type) - 1]}{'!' * attribute.required}"
        for name, attribute in sorted(schema.attributes.items())
    )
    return " ".join([str(schema.min_input), str(most), *attributes])


def schema_lines(wanted: set[str]) -> Iterator[str]:
    """One line for each version of an operator that changes its inputs or attributes."""
    schemas = [schema for schema in onnx.defs.get_all_schemas_with_history() if not schema.domain]
    for schema in get_all_operator_schema():
        if schema.domain == MICROSOFT or (not schema.domain and schema.name in ADDED_BY_RUNTIME and schema.since_version == 1):
            schemas.append(schema)
    last = None
    for name, since, text in sorted((qualified(s.domain, s.name), s.since_version, signature(s)) for s in schemas):
        if name in wanted and (name, text) != last:
            yield f"{name} {since} {text}"
        last = (name, text)


def evaluate(case: Case) -> list[np.ndarray]:
    if case.original:
        return [result.astype(np.float16) if result.dtype == np.float32 else result for result in evaluate(case.original)]
    if case.oracle == "reference":
        results = ReferenceEvaluator(case.model()).run(None, case.inputs())
    else:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 4
        results = onnxruntime.InferenceSession(case.model().SerializeToString(), options).run(None, case.inputs())
    return [np.asarray(part) for result in results for part in (result if isinstance(result, list) else [result])]


def record(case: Case, data: bytearray) -> dict[str, object]:
    """Appends the model, its inputs and its results to `data`, and describes them."""
    model, inputs, results = case.model(), list(case.inputs().values()), evaluate(case)
    data += model.SerializeToString()
    for array in inputs + results:
        data += array.tobytes()
    last = model.graph.node[-1]
    return {
        "operator": qualified(last.domain, last.op_type),
        "variant": case.variant,
        "model": model.ByteSize(),
        "inputs": [[array.dtype.name, array.shape] for array in inputs],
        "results": [[array.dtype.name, array.shape] for array in results],
    }


def main() -> None:
    warnings.simplefilter("ignore")
    SCHEMAS.write_text("\n".join([str(NEWEST), *schema_lines(documented_operators()), ""]), encoding="utf-8")
    data, index, failures = bytearray(), [], []
    for variant in (variant for case in CASES for variant in case.variants()):
        try:
            index.append(record(variant, data))
        except Exception as error:
            failures.append(f"{variant.nodes} ({variant.variant}): {error!r}")
    if failures:
        raise SystemExit("\n".join(failures))
    text = json.dumps(index, separators=(",", ":")).encode()
    np.savez_compressed(VALUES, index=np.frombuffer(text, np.uint8), data=np.frombuffer(data, np.uint8))
    print(f"{len(index)} cases from onnx {onnx.__version__} and onnxruntime {onnxruntime.__version__}")


if __name__ == "__main__":
    main()
