op: assign_div
summary: ref /= value, in place
like: divide
family: assign
signature: {inputs: [ref, value]}
dtypes: [float]
shape: same_or_scalar
mutates: ref
examples:
  # From MindSpore's operator tests (see docs/specs.md).
  - {inputs: [5, 2], expect: 2.5}
  - {inputs: [[[4, -2], [6, 15]], [[2, 2], [3, 3]]], expect: [[2, -1], [2, 5]]}
  - {inputs: [[[9, -3], [6, 15]], 3], expect: [[3, -1], [2, 5]]}
