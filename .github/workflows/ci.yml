name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-file: environment.yml
          cache-environment: true
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/tirlab
            ~/.cargo/registry
            target
          key: ${{ runner.os }}-${{ hashFiles('Cargo.lock', 'environment.yml') }}
      # Without these, the tests of Arm code are skipped.
      - run: sudo apt-get update && sudo apt-get install -y qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
      - run: .ci/run
        shell: bash -el {0}
      # This is the folder that the browser tests have just run on.
      - uses: actions/upload-pages-artifact@v3
        with:
          path: dist
      - uses: actions/upload-artifact@v4
        with:
          name: site
          path: dist

  wheel:
    if: github.event_name == 'push'
    needs: test
    strategy:
      matrix:
        os: [ubuntu-22.04, macos-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v4
        with:
          name: site
          path: dist
      - run: rustup update stable
      - run: ./dev wheel
        env:
          TIRLAB_SITE: dist
          MATURIN_PEP517_ARGS: ${{ runner.os == 'Linux' && '--compatibility manylinux_2_35' || '' }}
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ runner.os }}
          path: target/wheels

  publish:
    if: github.event_name == 'push'
    needs: test
    runs-on: ubuntu-latest
    concurrency: pages
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - id: pages
        uses: actions/deploy-pages@v4
