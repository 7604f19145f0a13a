# Copy to .github/workflows/kernels.yml, and fill in OPCONFORM_URL.
name: kernels

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  # opconform's git URL, pinned to a commit. Keep it in this file: a pull request from a fork gets
  # neither the repository's variables nor its secrets.
  OPCONFORM_URL: git+https://HOST/OWNER/opconform@COMMIT

jobs:
  check:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install "$OPCONFORM_URL"
      - run: opconform run -b kernels.py --baseline opconform-baseline.json --shard ${{ matrix.shard }}/2
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          path: opconform-out/results.json

  report:
    needs: check
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install "$OPCONFORM_URL"
      - uses: actions/download-artifact@v5
        with:
          pattern: shard-*
          path: shards
      # Fails if any shard failed or is missing, so this is the one check to require.
      - run: find shards -name results.json -exec opconform report {} +
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: conformance-report
          path: opconform-out/
