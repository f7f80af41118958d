name: audit

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  tox:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - { python: "3.12", environment: py312 }
          - { python: "3.13", environment: py313 }
          - { python: "3.14", environment: py314 }
          - { python: "3.15", environment: py315 }
          - { python: "3.14", environment: "lint,types" }
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install tox
      - run: tox -e "$ENVIRONMENT"
        env:
          ENVIRONMENT: ${{ matrix.environment }}
          PIP_NO_CACHE_DIR: "1" # torch comes with several GB of CUDA libraries.
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() && startsWith(matrix.environment, 'py') }}
        with:
          name: report-${{ matrix.environment }}
          path: reports/runs/${{ matrix.environment }}

  gpu:
    if: ${{ github.event_name != 'pull_request' && vars.GPU_RUNNER == 'true' }}
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - run: make setup
      - run: for name in omniglot cifar10 cifar100 mnist; do .venv/bin/taskspace download "$name"; done
      # The step's limit comes before the job's, which leaves time for the upload.
      - run: exec .venv/bin/pytest -n auto -m gpu
        timeout-minutes: 90
      - uses: actions/upload-artifact@v6
        if: ${{ always() }}
        with:
          name: records-gpu
          path: results
      - uses: actions/upload-artifact@v6
        if: ${{ always() }}
        with:
          name: report-gpu
          path: reports/runs/gpu
