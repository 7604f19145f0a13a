op: assign_pow
summary: ref **= value, in place
like: pow
family: assign
signature: {inputs: [ref, value]}
dtypes: [integer, float]
shape: same_or_scalar
mutates: ref
examples:
  # From MindSpore's operator tests (see docs/specs.md).
  - {inputs: [5, 2], expect: 25}
  - {inputs: [[[4, -2], [6, 5]], [[2, 2], [3, 3]]], expect: [[16, 4], [216, 125]]}
  - {inputs: [[[9, -3], [7, 5]], 3], expect: [[729, -27], [343, 125]]}
