op: scatter_min
summary: lowers ref[indices] to updates, in place; NaN propagates
family: scatter
signature: {inputs: [ref, indices, updates]}
dtypes: [integer, float]
shape: scatter
mutates: ref
combine: smaller
accuracy: {kind: exact, note: A tie between zeros may give either.}
edges:
  all:
    - {updates: [ref, -ref]}
examples:
  - {inputs: [[.nan, 2], [0, 1], [0, 1]], expect: [.nan, 1]}
  # From MindSpore's operator tests (see docs/specs.md).
  - inputs:
      - [[0, 1, 2], [0, 0, 0]]
      - [[0, 0], [1, 1]]
      - [[[1, 1, 1], [1, 1, 1]], [[1, 1, 1], [1, 1, 1]]]
    expect: [[0, 1, 1], [0, 0, 0]]
