op: assign_add
summary: ref += value, in place
like: add
family: assign
signature: {inputs: [ref, value]}
dtypes: [integer, float, complex]
shape: same_or_scalar
mutates: ref
examples:
  # From MindSpore's operator tests (see docs/specs.md).
  - {inputs: [1, 2], expect: 3}
  - {inputs: [5, 2], expect: 7}
  - {inputs: [[[4, -2], [2, 17]], [[2, 2], [3, 3]]], expect: [[6, 0], [5, 20]]}
  - {inputs: [[[4, -2], [2, 17]], 3], expect: [[7, 1], [5, 20]]}
