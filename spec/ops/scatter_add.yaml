op: scatter_add
summary: ref[indices] += updates, in place; every duplicate applies
family: scatter
signature: {inputs: [ref, indices, updates]}
dtypes: [integer, float, complex]
shape: scatter
mutates: ref
combine: plus
accuracy: any_order
examples:
  # From MindSpore's operator tests (see docs/specs.md).
  - inputs:
      - [[0, 0, 0], [0, 0, 0]]
      - [[0, 1], [1, 1]]
      - [[[1, 1, 1], [1, 1, 1]], [[1, 1, 1], [1, 1, 1]]]
    expect: [[1, 1, 1], [3, 3, 3]]
