name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {os: ubuntu-latest, python: "3.11", command: .ci/run}
          - {os: ubuntu-24.04-arm, python: "3.14", command: scripts/test}
          - {os: macos-latest, python: "3.13", command: scripts/test}
          - {os: windows-latest, python: "3.12", command: scripts\test.cmd}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
          cache-dependency-path: constraints.txt
      - run: ${{ matrix.command }}
