"""The Dockerfile, the compose file, the chart and the manifests, each judged by its own tool."""

import json
import tempfile
from pathlib import Path

import yaml

from benchmarks.serving.environments import environment
from deploy.verify.commands import ROOT, require, run

CHART = "deploy/helm/opserve"
OTHER_VALUES = "deploy/verify/values.yaml"


def dockerfile():
    run("hadolint", "Dockerfile")
    return "hadolint has no remarks"


def compose():
    config = json.loads(run("docker-compose", "--profile", "*", "config", "--format", "json"))
    services = config["services"]
    require("ports" not in services["opserve"], "a published port would stop --scale")
    for service in services.values():
        for volume in service.get("volumes", ()):
            if volume["type"] == "bind":
                source = Path(volume["source"])
                require(source.exists(), f"{source} is mounted, but missing")
    return f"docker-compose accepts {', '.join(services)}"


def chart():
    for values in (), ("--values", OTHER_VALUES):
        run("helm", "lint", "--strict", CHART, *values)
        rendered = yaml.safe_load_all(run("helm", "template", "opserve", CHART, *values))
        kinds = {manifest["kind"]: manifest for manifest in rendered}
        monitor = kinds.pop("ServiceMonitor", None)  # Kubernetes has no schema for it
        with tempfile.NamedTemporaryFile("w", suffix=".yaml") as manifests:
            print(yaml.safe_dump_all(kinds.values()), file=manifests, flush=True)
            run("kubernetes-validate", "--strict", manifests.name)
    _check_references(kinds, monitor)
    return "helm lint and Kubernetes' schemas accept two sets of values, and references hold"


def _check_references(kinds, monitor):
    service, template = kinds["Service"], kinds["Deployment"]["spec"]["template"]
    pod, (endpoint,) = template["spec"], monitor["spec"]["endpoints"]
    (server,), (spread,) = pod["containers"], pod["topologySpreadConstraints"]
    (key,) = (x["valueFrom"] for x in server["env"] if x["name"] == "OPSERVE_API_KEY")
    require(endpoint["authorization"]["credentials"] == key["secretKeyRef"], "the keys differ")
    require(
        {"name": "OPSERVE_THREADS", "value": "2"} in server["env"], "`threads` is not passed on"
    )
    require(endpoint["port"] in [x["name"] for x in service["spec"]["ports"]], "no port to scrape")
    for selector, chosen in (
        (monitor["spec"]["selector"], service),
        (spread["labelSelector"], template),
    ):
        is_chosen = selector["matchLabels"].items() <= chosen["metadata"]["labels"].items()
        require(is_chosen, f"{selector} selects nothing")
    account = kinds["ServiceAccount"]["metadata"]["name"]
    require(pod["serviceAccountName"] == account, "the pods have another service account")
    mounts = {x["name"] for each in (server, *pod["initContainers"]) for x in each["volumeMounts"]}
    require(mounts == {x["name"] for x in pod["volumes"]}, "the mounts and the volumes differ")


def kserve():
    manifests = sorted((ROOT / "deploy/kserve").glob("*.yaml"))
    run(environment("kserve") / "bin/python", "deploy/verify/kserve_schemas.py", *manifests)
    return f"the types of KServe's SDK accept {' and '.join(path.name for path in manifests)}"
