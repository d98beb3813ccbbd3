"""The Dockerfile, the compose file, the chart and the manifests, each judged by its own tool."""

import json
import tempfile
from pathlib import Path

from benchmarks.serving.environments import environment
from deploy.verify.commands import ROOT, require, run

CHART = "deploy/helm/opserve"
OTHER_VALUES = (
    "autoscaling.enabled=false,apiKey.secretName=key,settings.max-body-bytes=1000000000,"
    "grpc.enabled=true,models.persistentVolumeClaim.claimName=models"
)


def dockerfile():
    run("hadolint", "Dockerfile")
    return "hadolint has no remarks"


def compose():
    config = json.loads(run("docker-compose", "--profile", "*", "config", "--format", "json"))
    services = config["services"]
    require("ports" not in services["opserve"], "a published port would stop --scale")
    for service in services.values():
        for volume in service.get("volumes", ()):
            is_there = volume["type"] != "bind" or Path(volume["source"]).exists()
            require(is_there, f"{volume['source']} is mounted, but missing")
    return f"docker-compose accepts {', '.join(services)}"


def chart():
    for values in (), ("--set", OTHER_VALUES):
        run("helm", "lint", "--strict", CHART, *values)
        with tempfile.NamedTemporaryFile("w", suffix=".yaml") as manifests:
            print(run("helm", "template", "opserve", CHART, *values), file=manifests, flush=True)
            run("kubernetes-validate", "--strict", manifests.name)
    return "helm lint and Kubernetes' schemas accept the default values and a second set"


def kserve():
    manifests = sorted((ROOT / "deploy/kserve").glob("*.yaml"))
    run(environment("kserve") / "bin/python", "deploy/verify/kserve_schemas.py", *manifests)
    return f"the types of KServe's SDK accept {' and '.join(path.name for path in manifests)}"
