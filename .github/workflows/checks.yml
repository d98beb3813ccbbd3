name: Checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    runs-on: ubuntu-24.04
    # .ci/run installs Debian's packages, and the Arm emulator is made from Debian 12's.
    container: python:3.11.15-bookworm
    timeout-minutes: 60
    env:
      OPSERVE_SHARED: /tmp/shared
    steps:
      - uses: actions/checkout@v4.2.2
        with:
          persist-credentials: false
      - run: .ci/run install lint platforms tests generic avx2
      # The test data is not in this repository. See CONTRIBUTING.md.
      - name: Conformance cases, real models and Arm
        if: vars.SHARED_DATA_URL != ''
        env:
          URL: ${{ vars.SHARED_DATA_URL }}
        shell: bash
        run: |
          mkdir "$OPSERVE_SHARED"
          curl --fail --silent --show-error --location "$URL" | tar -xz -C "$OPSERVE_SHARED"
          .ci/run shared same_bits arm
