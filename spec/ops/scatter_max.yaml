op: scatter_max
summary: raises ref[indices] to updates, in place; NaN propagates
family: scatter
signature: {inputs: [ref, indices, updates]}
dtypes: [integer, float]
shape: scatter
mutates: ref
combine: larger
accuracy: {kind: exact, note: A tie between zeros may give either.}
edges:
  all:
    - {updates: [ref, -ref]}
examples:
  - {inputs: [[1], [0, 0], [.nan, 0]], expect: [.nan]}
  # From MindSpore's operator tests (see docs/specs.md).
  - inputs:
      - [[1, 2, 3], [4, 5, 6]]
      - [[0, 0], [1, 1]]
      - [[[88, 88, 88], [88, 88, 88]], [[88, 88, 88], [88, 88, 88]]]
    expect: [[88, 88, 88], [88, 88, 88]]
