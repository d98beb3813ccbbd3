"""Checks manifests against the types of KServe's SDK, which are generated from its OpenAPI schemas.

The SDK itself drops fields that it does not know. This runs in the SDK's environment.
"""

import re
import sys
from pathlib import Path

import kserve.models
import kubernetes.client
import yaml

SCALARS = {"str": str, "int": int, "bool": bool, "object": object, "ResourceQuantity": str}


def faults(value, type_name, where):
    type_name = re.sub(r"^Optional\[(.+)\]$", r"\1", type_name)
    if type_name in SCALARS:
        if not isinstance(value, SCALARS[type_name]):
            yield f"{where} is not a {type_name}"
    elif match := re.fullmatch(r"[lL]ist\[(.+)\]", type_name):
        for index, item in enumerate(value):
            yield from faults(item, match[1], f"{where}[{index}]")
    elif match := re.fullmatch(r"[dD]ict[(\[]str, (.+)[)\]]", type_name):
        for key, item in value.items():
            yield from faults(item, match[1], f"{where}.{key}")
    else:
        model = getattr(kserve.models, type_name, None) or getattr(kubernetes.client, type_name)
        attributes = {key: name for name, key in model.attribute_map.items()}
        for key, item in value.items():
            if key in attributes:
                yield from faults(item, model.openapi_types[attributes[key]], f"{where}.{key}")
            else:
                yield f"{where}.{key} is not a field of {type_name}"
        try:
            model(**{attributes[key]: value[key] for key in value.keys() & attributes.keys()})
        except ValueError as missing:
            yield f"{where}: {missing}"


def main():
    found = []
    for path in sys.argv[1:]:
        manifest = yaml.safe_load(Path(path).read_text())
        version = manifest["apiVersion"].removeprefix("serving.kserve.io/")
        found += faults(manifest, version.capitalize() + manifest["kind"], path)
    sys.exit("\n".join(found) or 0)


main()
