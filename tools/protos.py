"""Compiles each .proto file to the .binpb beside it, which the server reads."""

from pathlib import Path

from grpc_tools import protoc

SOURCES = sorted((Path(__file__).parents[1] / "service").rglob("*.proto"))


def compile_to(source: Path, target: Path) -> None:
    includes = [f"-I{other.parent}" for other in SOURCES]
    if protoc.main(["protoc", *includes, f"-o{target}", source.name]):
        raise SystemExit(f"{source} does not compile")


if __name__ == "__main__":
    for source in SOURCES:
        compile_to(source, source.with_suffix(".binpb"))
