# The tools and their versions are those of .venv, so a commit is judged as CI will judge it.
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff, mypy and import-linter
        entry: .ci/run lint
        language: system
        pass_filenames: false
        files: (\.py|pyproject\.toml)$
