op: assign_mul
summary: ref *= value, in place
like: multiply
family: assign
signature: {inputs: [ref, value]}
dtypes: [integer, float]
shape: same_or_scalar
mutates: ref
examples:
  # From MindSpore's operator tests (see docs/specs.md).
  - {inputs: [5, 2], expect: 10}
  - {inputs: [[[4, -2], [2, 17]], [[2, 2], [3, 3]]], expect: [[8, -4], [6, 51]]}
  - {inputs: [[[4, -2], [2, 17]], 3], expect: [[12, -6], [6, 51]]}
