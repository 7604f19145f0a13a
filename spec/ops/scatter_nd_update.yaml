op: scatter_nd_update
summary: scatter_update with coordinates along the last axis of indices
family: scatter
signature: {inputs: [ref, indices, updates]}
dtypes: [all]
shape: scatter_nd
mutates: ref
combine: last
accuracy: exact
examples:
  - {inputs: [[[0, 0]], [[0, 1], [0, 1]], [0, 1]], expect: [[0, 1]]}
  # From MindSpore's operator tests (see docs/specs.md).
  - dtypes: [float]
    inputs:
      - [[-0.1, 0.3, 3.6], [0.4, 0.5, -3.2]]
      - [[0, 0], [1, 1]]
      - [1.0, 2.2]
    expect: [[1.0, 0.3, 3.6], [0.4, 2.2, -3.2]]
