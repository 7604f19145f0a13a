op: assign_floordiv
summary: ref //= value, in place
like: floor_divide
family: assign
signature: {inputs: [ref, value]}
dtypes: [integer, float]
shape: same_or_scalar
mutates: ref
examples:
  # From MindSpore's operator tests (see docs/specs.md).
  - {inputs: [5, 2], expect: 2}
  - {inputs: [[[4, -2], [6, 6]], [[2, 2], [3, 3]]], expect: [[2, -1], [2, 2]]}
  - {inputs: [[[9, -3], [15, 9]], 3], expect: [[3, -1], [5, 3]]}
