"""The deployment files agree with the server. deploy/verify runs them."""

import re
import tomllib
from dataclasses import fields

from packaging.requirements import Requirement

from service.settings import MIB, Settings, variable
from tests.support.server import ROOT

COMPOSE_ONLY = {"OPSERVE_CPUS", "OPSERVE_MEMORY", "OPSERVE_MODELS_DIR", "OPSERVE_PUBLISH"}


def number(path, pattern):
    return int(re.search(pattern, (ROOT / path).read_text())[1])


def test_every_variable_is_a_setting():
    paths = "Dockerfile", "docker-compose.yml", "deploy/helm/opserve/templates/deployment.yaml"
    used = {name for p in paths for name in re.findall(r"OPSERVE_\w+", (ROOT / p).read_text())}
    assert used - {variable(field.name) for field in fields(Settings)} == COMPOSE_ONLY


def test_limits_and_timeouts_fit_the_servers():
    settings, nginx = Settings(), "deploy/nginx.conf"
    assert number(nginx, r"client_max_body_size (\d+)m") * MIB == settings.max_body_bytes
    assert number(nginx, r"keepalive_timeout (\d+)s") < settings.idle_timeout
    assert number(nginx, r"proxy_read_timeout (\d+)s") > settings.deadline + settings.queue_timeout
    assert number("docker-compose.yml", r"stop_grace_period: (\d+)s") > settings.stop_timeout


def test_the_kserve_runtimes_flags_are_settings_and_its_ports_agree():
    text = (ROOT / "deploy/kserve/serving-runtime.yaml").read_text()
    flags = dict(re.findall(r"--([\w-]+)=([^,\]]+)", text))
    assert flags.keys() <= {field.name.replace("_", "-") for field in fields(Settings)}
    assert set(re.findall(r'[pP]ort: "?(\d+)', text)) == {flags["port"]}


def test_every_dependency_is_pinned_within_its_range():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = sum(project["optional-dependencies"].values(), project["dependencies"])
    pins = re.findall(r"^([\w-]+)==(\S+)", (ROOT / "deploy/constraints.txt").read_text(), re.M)
    for each in [Requirement(line) for line in wanted if not line.startswith("opserve")]:
        versions = [version for name, version in pins if name == each.name]
        assert versions, f"{each.name} is not pinned; CONTRIBUTING.md says how"
        assert all(each.specifier.contains(x, prereleases=True) for x in versions), each
