"""`opserve load`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option


class Protocol(StrEnum):
    V1 = "v1"
    V2 = "v2"
    GRPC = "grpc"


def command(
    targets: Annotated[
        list[str],
        Argument(
            help="Each is TARGET[,type=T][,size=N][,weight=W]: an operation, a served model's name"
            " (model:NAME if an operation has it too), its .tflite file, or a graph .json. Several"
            " make a mix."
        ),
    ],
    url: Annotated[
        str, Option(help="The server. Its key, if any, comes from OPSERVE_API_KEY.")
    ] = "http://127.0.0.1:8000",
    type: Annotated[str | None, Option(help="The operations' tensor type, as in float16.")] = None,
    size: Annotated[
        str | None, Option(help="Elements in the operations' main tensor: 16, 64K, 1M.")
    ] = None,
    input: Annotated[
        list[str] | None, Option(help="An input of your own, as `opserve run` takes it.")
    ] = None,
    output_type: Annotated[
        list[str] | None, Option(help="With --input, as `opserve run` takes it.")
    ] = None,
    arithmetic: Annotated[str | None, Option(help="The arithmetic profile.")] = None,
    concurrency: Annotated[
        str | None, Option(help="Clients; 8 by default. A list such as 1,4,16 runs a stage each.")
    ] = None,
    rate: Annotated[
        str | None, Option(help="Arrivals a second, in place of --concurrency; also a list.")
    ] = None,
    duration: Annotated[float, Option(min=0.01, help="Seconds measured in each stage.")] = 10,
    warm_up: Annotated[float, Option(min=0, help="Seconds of load before each stage.")] = 2,
    processes: Annotated[int, Option(min=1, max=256, help="Generator processes.")] = 1,
    timeout: Annotated[float, Option(min=0.001, help="Seconds until a request is failed.")] = 30,
    max_connections: Annotated[int, Option(min=1, help="Open at once, with --rate.")] = 512,
    max_p99: Annotated[float | None, Option(help="Exit 1 past this many milliseconds.")] = None,
    max_error_rate: Annotated[
        float | None, Option(min=0, max=1, help="Exit 1 past this share of errors.")
    ] = None,
    min_throughput: Annotated[
        float | None, Option(help="Exit 1 below this many right answers a second.")
    ] = None,
    json: Annotated[Path | None, Option(help="Write the results here.")] = None,
    plot: Annotated[Path | None, Option(help="Draw latency against throughput here.")] = None,
    protocol: Annotated[
        Protocol, Option(help="v2 and grpc are the Open Inference Protocol, on any server of it.")
    ] = Protocol.V1,
    batch_size: Annotated[
        int | None, Option(min=1, help="The first dimension of a model's random inputs.")
    ] = None,
) -> None:
    """Load a server, check its answers, and report throughput and latency."""
    from math import isfinite

    from pydantic_core import to_json

    from core_ops.errors import Invalid
    from service.cli import _workloads
    from service.client import Client
    from service.loadtest import report, runner
    from service.loadtest.generator import LoadSettings

    stages = _workloads.stages(concurrency, rate)
    _workloads.check_reports(json, plot)
    if not isfinite(duration + warm_up + timeout):
        raise Invalid("--duration, --warm-up and --timeout take a finite number of seconds")
    if input and (len(targets) > 1 or type or size or batch_size):
        raise Invalid("--input is for one target, without --type, --size or --batch-size")
    if protocol is not Protocol.V1 and (arithmetic or type or size or output_type):
        raise Invalid("--arithmetic, --type, --size and --output-type go with --protocol v1")
    if output_type and not input:
        raise Invalid("--output-type goes with --input")
    with Client(url) as client:
        defaults = {"type": type, "size": size}
        mix = [
            _workloads.workload(
                client,
                text,
                defaults,
                input or (),
                output_type or (),
                arithmetic,
                protocol,
                batch_size,
            )
            for text in targets
        ]
        if protocol is Protocol.V1:  # the others have been answered already
            for workload in mix:
                workload.prime(client)
    probes = [probe for workload in mix for probe in workload.probes]
    settings = LoadSettings(
        str(client.url),
        client.headers,
        probes,
        warm_up,
        duration,
        timeout,
        max_connections,
        is_grpc=protocol is Protocol.GRPC,
    )
    descriptions = [workload.description for workload in mix]
    print(*descriptions, report.HEADER, sep="\n", flush=True)
    thresholds = report.Thresholds(max_p99, max_error_rate, min_throughput)
    results, failures = [], []
    for result in runner.run(settings, stages, processes):
        print(report.row(result), *report.notes(result), sep="\n  ", flush=True)
        results.append(result)
        failures += [f"{result.stage}: {failure}" for failure in thresholds.failures(result)]
    if json:
        document = {"targets": descriptions, "stages": results, "failures": failures}
        json.write_bytes(to_json(document, indent=2) + b"\n")
    if plot:
        report.plot(results, "\n".join(descriptions[:5]), plot)
    for failure in failures:
        print(f"FAILED {failure}", file=sys.stderr)
    raise Exit(bool(failures))
