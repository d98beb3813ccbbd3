"""python -m deploy.verify [CHECK...]: run the named checks, or all of them."""

import argparse
import os
import subprocess
import sys

from deploy.verify import files, image, monitoring, replicas
from deploy.verify.commands import ROOT, Failed, require, run


def _page():
    from deploy.verify.page import page  # no other check needs Selenium

    return page()


CHECKS = {
    "dockerfile": files.dockerfile,
    "compose": files.compose,
    "chart": files.chart,
    "kserve": files.kserve,
    "monitoring": monitoring.monitoring,
    "build": image.build,
    "image": image.serves,
    "other-cpu": image.recompiles,
    "prometheus": replicas.prometheus,
    "nginx": replicas.nginx,
    "page": _page,
}
# These listen on the shipped addresses, so each gets a network with nothing but loopback in it.
ISOLATED = {"image", "other-cpu", "prometheus", "nginx", "page"}


def passes(name, is_inside):
    if name in ISOLATED and not is_inside:
        command = "unshare", "--net", "--mount", sys.executable, "-m", "deploy.verify", "--inside"
        return subprocess.run([*command, name], cwd=ROOT).returncode == 0
    try:
        if is_inside:
            require(not run("ip", "-o", "link", "show", "up"), "--inside needs a new namespace")
            run("ip", "link", "set", "lo", "up")
        print(f"ok      {name}: {CHECKS[name]()}", flush=True)
    except Failed as error:
        print(f"FAILED  {name}: {error}", flush=True)
        return False
    return True


def main():
    parser = argparse.ArgumentParser(prog="python -m deploy.verify")
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=", ".join(CHECKS))
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    names = arguments.checks or list(CHECKS)
    if unknown := set(names) - CHECKS.keys():
        parser.error(f"there is no check {min(unknown)}; choose from {', '.join(CHECKS)}")
    if os.geteuid() and (needy := set(names) & {"build", *ISOLATED}):
        parser.error(f"these checks need root: {', '.join(sorted(needy))}")
    results = [passes(name, arguments.inside) for name in names]
    sys.exit(not all(results))


main()
