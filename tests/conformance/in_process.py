"""The conformance cases without a server, for work on an operation.

python -m tests.conformance.in_process CONV_2D edges/cast   # or no names, for all
"""

import sys

from core_ops import Invalid, NotFound, TooLarge, ops, profiles, wire
from core_ops.runtime import program, single
from tests.support.shared import CONFORMANCE, runner

NNAPI = profiles.named("nnapi")


def execute(case, as_single, arithmetic=NNAPI):
    """The outputs by name, and the feature level."""
    _, body = runner().build_request(case, as_single)
    if not as_single:
        return program.run_json(body["graph"], wire.parse_inputs(body["inputs"]), arithmetic)
    (node,) = case["graph"]["operations"]
    inputs, outputs = wire.parse_inputs(body["inputs"]), wire.parse_outputs(body["outputs"])
    ready = single.Ready(ops.find(node["op"]), inputs, outputs, arithmetic)
    return dict(zip(node["outputs"], ready.run(), strict=True)), ready.level


def failure(case, as_single):
    try:
        outputs, level = execute(case, as_single)
    except (Invalid, TooLarge, NotFound) as error:
        return None if case["expect_failure"] else str(error)
    if case["expect_failure"]:
        return "accepted, but should be refused"
    stated = case["feature_level"] is not None or "max_ulp" in case
    if stated and level != case["feature_level"]:
        return f"feature_level is {level}, expected {case['feature_level']}"
    return runner().compare(case, {name: wire.operand_to_json(y) for name, y in outputs.items()})


def main(names):
    paths = [CONFORMANCE / f"{n if '/' in n else f'nnapi/{n}'}.jsonl.gz" for n in names]
    results, waiting = [], 0
    for case in runner().load_cases(paths or [CONFORMANCE]):
        if not set(case["ops"]) <= ops.catalogue().keys():
            waiting += 1
            continue
        for as_single in [False, True] if runner().is_single(case) else [False]:
            name = case["name"] + " (single)" * as_single
            results.append(runner().Result(name, case["ops"][0], failure(case, as_single)))
    print(runner().summarize(results))
    print(f"{waiting} cases need an operation that is not declared")
    return int(waiting > 0 or any(result.error for result in results))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
