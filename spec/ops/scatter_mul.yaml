op: scatter_mul
summary: ref[indices] *= updates, in place; every duplicate applies
family: scatter
signature: {inputs: [ref, indices, updates]}
dtypes: [integer, float]
shape: scatter
mutates: ref
combine: times
accuracy: any_order
examples:
  # From MindSpore's operator tests (see docs/specs.md).
  - inputs:
      - [[1, 1, 1], [2, 2, 2]]
      - [[0, 1]]
      - [[[2, 2, 2], [2, 2, 2]]]
    expect: [[2, 2, 2], [4, 4, 4]]
