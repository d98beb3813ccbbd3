"""python -m benchmarks.serving [JOB...]: requests a second under wrk, beside other servers.

The servers take turns, round after round, and each figure is the median over the rounds. An answer
is checked after every turn. MLServer and Triton are installed on first use.
"""

import argparse
import json
import shutil
import subprocess
import sys
from statistics import median

from benchmarks.serving.jobs import JOBS, SERVERS
from benchmarks.serving.servers import ROOT, Servers
from benchmarks.timing import machine, print_table
from service.engine.host import usable_cpus


def turn(url, call, connections, seconds, servers):
    body = servers.folder / "body"
    body.write_bytes(call.body)
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "60s"]
    command += ["-s", ROOT / "deploy/load/wrk.lua", url + call.path, "--", body]
    command += [f"{name}:{value}" for name, value in call.headers.items()]
    before = servers.cpu_seconds(url)
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    call.check(url)  # it waits behind what wrk abandoned, so the next turn starts on idle cores
    result = json.loads(output.splitlines()[-1])
    result["cpu_us"] = (
        1e6 * (servers.cpu_seconds(url) - before) / max(result["throughput"] * seconds, 1)
    )
    return result


def measure(job, urls, rounds, seconds, servers):
    turns = [[] for _ in job.entries]
    for entry in job.entries:
        entry.call.check(urls[entry.server])
        turn(urls[entry.server], entry.call, job.connections, 1, servers)  # a warm-up
    for _ in range(rounds):
        for entry, results in zip(job.entries, turns, strict=True):
            results.append(turn(urls[entry.server], entry.call, job.connections, seconds, servers))
    return turns


def row(entry, results, ours):
    keys = "throughput", "p50_ms", "p99_ms", "cpu_us"
    rate, p50, p99, cpu = (median(r[key] for r in results) for key in keys)
    pairs = zip(ours, results, strict=True)
    ratios = [a["throughput"] / b["throughput"] for a, b in pairs if b["throughput"]]
    ratio = aim = ""
    if ratios and results is not ours:
        ratio = f"{median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
    if ratios and entry.aim:
        aim = f"{entry.aim:g}x, {'met' if median(ratios) >= entry.aim else 'missed'}"
    figures = f"{rate:,.0f}", f"{p50:.1f}", f"{p99:.1f}", f"{cpu:,.0f}"
    errors = sum(r["errors"] for r in results)
    return f"{entry.server}, {entry.encoding}", *figures, errors, ratio, aim


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.serving", description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(JOBS))
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=int, default=2, help="of each turn")
    parser.add_argument("--without", action="append", default=[], choices=list(SERVERS)[1:])
    arguments = parser.parse_args()
    if unknown := set(arguments.jobs) - JOBS.keys():
        parser.error(f"there is no job {min(unknown)}; choose from {', '.join(JOBS)}")
    if not shutil.which("wrk"):
        sys.exit("wrk is not on PATH")
    jobs = [JOBS[name]() for name in arguments.jobs or JOBS]
    for job in jobs:
        job.entries[:] = [entry for entry in job.entries if entry.server not in arguments.without]
    with Servers(list({job.model.name: job.model for job in jobs}.values())) as servers:
        names = dict.fromkeys(entry.server for job in jobs for entry in job.entries)
        urls = {name: SERVERS[name](servers) for name in names}
        print(f"{machine()}; wrk and the server share {usable_cpus()} CPUs\n")
        for job in jobs:
            turns = measure(job, urls, arguments.rounds, arguments.seconds, servers)
            title = f"{job.title}, {job.connections} connections"
            header = title, "req/s", "p50 ms", "p99 ms", "CPU µs", "errors", "opserve / it", "aim"
            pairs = zip(job.entries, turns, strict=True)
            print_table(header, [row(entry, results, turns[0]) for entry, results in pairs])


main()
