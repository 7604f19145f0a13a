op: scatter_div
summary: ref[indices] /= updates, in place; every duplicate applies, and integers truncate
family: scatter
signature: {inputs: [ref, indices, updates]}
dtypes: [integer, float]
shape: scatter
mutates: ref
combine: over
accuracy: any_order
domain:
  integer: updates != 0
  signed: ref != min or updates != -1
edges:
  all:
    - {updates: "integers(1, 127)", ref: [updates, "updates * integers(-100, 100)"]}
examples:
  - {dtypes: [signed], inputs: [[-7, 100], [0, 1, 1], [2, 3, -4]], expect: [-3, -8]}
  # From MindSpore's operator tests (see docs/specs.md).
  - inputs:
      - [[6, 6, 6], [2, 2, 2]]
      - [[0, 1]]
      - [[[2, 2, 2], [2, 2, 2]]]
    expect: [[3, 3, 3], [1, 1, 1]]
