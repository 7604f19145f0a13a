op: scatter_nd_sub
summary: scatter_sub with coordinates along the last axis of indices
family: scatter
signature: {inputs: [ref, indices, updates]}
dtypes: [integer, float, complex]
shape: scatter_nd
mutates: ref
combine: minus
accuracy: any_order
examples:
  - {inputs: [[[9, 5]], [[0, 1], [0, 1]], [1, 2]], expect: [[9, 2]]}
  # From MindSpore's operator tests (see docs/specs.md).
  - inputs:
      - [1, 2, 3, 4, 5, 6, 7, 8]
      - [[2], [4], [1], [7]]
      - [6, 7, 8, 9]
    expect: [1, -6, -3, 4, -2, 6, 7, -1]
