"""python -m benchmarks.serving.clients: KServe's clients and perf_analyzer against opserve.

Both are installed on first use. The exit status is 0 if they work over REST and gRPC.
"""

import argparse
import csv
import platform
import subprocess
import sys
from pathlib import Path

from benchmarks.serving.calls import ABSOLUTE
from benchmarks.serving.environments import environment, site_packages
from benchmarks.serving.servers import LOOPBACK, PEERS, Servers, free_port


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600)
    if done.returncode:
        sys.exit(f"FAILED  {' '.join(done.args)}\n{done.stdout}{done.stderr}")
    return done.stdout


def perf_analyzer(protocol, address, system, report):
    command = [site_packages(environment("perf_analyzer")) / "perf_analyzer/bin/perf_analyzer"]
    if system:
        libraries = system / "usr/lib/x86_64-linux-gnu"
        command[:0] = libraries / "ld-linux-x86-64.so.2", "--library-path", libraries
    run(
        *(*command, "-m", ABSOLUTE.name, "-i", protocol, "-u", address, "--shape", "x:4096"),
        *("--concurrency-range", 4, "--request-count", 2000, "-f", report),
    )
    (result,) = csv.DictReader(report.read_text().splitlines())
    print(f"ok  perf_analyzer, {protocol}: {float(result['Inferences/Second']):,.0f} a second")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.serving.clients")
    parser.add_argument(
        "--system",
        type=Path,
        help="the root of a newer Debian, whose libraries perf_analyzer will use",
    )
    system = parser.parse_args().system
    with Servers([ABSOLUTE]) as servers:
        port = free_port()
        url, address = servers.opserve("--grpc-port", port), f"{LOOPBACK}:{port}"
        python = environment("kserve") / "bin/python"
        print(run(python, PEERS / "kserve_client.py", url, address), end="", flush=True)
        if not system and tuple(map(int, platform.libc_ver()[1].split("."))) < (2, 38):
            sys.exit(
                "perf_analyzer needs glibc 2.38; make a root that has it with"
                " `debootstrap --variant=minbase trixie DIR`, and give --system DIR"
            )
        for protocol, where in ("http", url.removeprefix("http://")), ("grpc", address):
            perf_analyzer(protocol, where, system, servers.folder / f"{protocol}.csv")


main()
