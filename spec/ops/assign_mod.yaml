op: assign_mod
summary: ref %= value, in place
like: remainder
family: assign
signature: {inputs: [ref, value]}
dtypes: [integer, float]
shape: same_or_scalar
mutates: ref
examples:
  # From MindSpore's operator tests (see docs/specs.md).
  - {inputs: [5, 2], expect: 1}
  - {inputs: [[[4, -2], [6, 15]], [[2, 2], [3, 3]]], expect: [[0, 0], [0, 0]]}
  - {inputs: [[[9, -3], [7, 15]], 3], expect: [[0, 0], [1, 0]]}
