op: scatter_sub
summary: ref[indices] -= updates, in place; every duplicate applies
family: scatter
signature: {inputs: [ref, indices, updates]}
dtypes: [integer, float, complex]
shape: scatter
mutates: ref
combine: minus
accuracy: any_order
examples:
  - {inputs: [[9, 5], [0, 0], [1, 2]], expect: [6, 5]}
  # From MindSpore's operator tests (see docs/specs.md).
  - inputs:
      - [[0, 0, 0], [1, 1, 1]]
      - [[0, 1]]
      - [[[1, 1, 1], [2, 2, 2]]]
    expect: [[-1, -1, -1], [-1, -1, -1]]
