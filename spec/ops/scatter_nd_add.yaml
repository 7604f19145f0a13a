op: scatter_nd_add
summary: scatter_add with coordinates along the last axis of indices
family: scatter
signature: {inputs: [ref, indices, updates]}
dtypes: [integer, float, complex]
shape: scatter_nd
mutates: ref
combine: plus
accuracy: any_order
examples:
  # From MindSpore's operator tests (see docs/specs.md).
  - inputs:
      - [1, 2, 3, 4, 5, 6, 7, 8]
      - [[2], [4], [1], [7]]
      - [6, 7, 8, 9]
    expect: [1, 10, 9, 4, 12, 6, 7, 17]
