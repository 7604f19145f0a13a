# Copy to .github/workflows/kernels.yml, and set the repository variable OPCONFORM_URL to
# opconform's git URL, pinned to a commit: git+https://HOST/OWNER/opconform@COMMIT
name: kernels

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  OPCONFORM_URL: ${{ vars.OPCONFORM_URL }}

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
