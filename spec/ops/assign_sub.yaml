op: assign_sub
summary: ref -= value, in place
like: subtract
family: assign
signature: {inputs: [ref, value]}
dtypes: [integer, float, complex]
shape: same_or_scalar
mutates: ref
examples:
  # From MindSpore's operator tests (see docs/specs.md).
  - {inputs: [3, 2], expect: 1}
  - {inputs: [5, 2], expect: 3}
  - {inputs: [[[4, -2], [2, 17]], [[2, 2], [3, 3]]], expect: [[2, -4], [-1, 14]]}
  - {inputs: [[[4, -2], [2, 17]], 3], expect: [[1, -5], [-1, 14]]}
