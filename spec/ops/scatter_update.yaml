op: scatter_update
summary: ref[indices] = updates, in place; the last writer in row-major order wins
family: scatter
signature: {inputs: [ref, indices, updates]}
dtypes: [all]
shape: scatter
mutates: ref
combine: last
accuracy: exact
examples:
  - {inputs: [[0, 1], [0, 0], [0, 1]], expect: [1, 1]}
  # From MindSpore's operator tests (see docs/specs.md).
  - dtypes: [float]
    inputs:
      - [[-0.1, 0.3, 3.6], [0.4, 0.5, -3.2]]
      - [[0, 0], [1, 1]]
      - [[[1.0, 2.2, 1.0], [2.0, 1.2, 1.0]], [[2.0, 2.2, 1.0], [3.0, 1.2, 1.0]]]
    expect: [[2.0, 1.2, 1.0], [3.0, 1.2, 1.0]]
