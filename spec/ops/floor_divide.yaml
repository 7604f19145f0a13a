op: floor_divide
summary: Python's x // y
like: remainder
reference: floor_divide
accuracy:
  kind: correctly_rounded
  note: >-
    The floor of the correctly rounded quotient is accepted too, which is the Array API's answer where an
    operand is infinite. From 2^(p-3) up, for p significand bits, the limit is 2 x max(1, ULP).
examples:
  - {inputs: [[7, -7, 7, -7], [2, 2, -2, -2]], expect: [3, -4, -4, 3]}
  - {dtypes: [float], inputs: [[-1, 1, -0.0, 1], [.inf, .inf, 2, 0]], expect: [-1, 0, -0.0, .inf]}
  - {dtypes: [float64], inputs: [[1], [0.1]], expect: [9]}
  # From MindSpore's operator tests (see docs/specs.md).
  - {inputs: [5, 2], expect: 2}
  - {inputs: [3, [[1, 2], [2, 2]]], expect: [[3, 1], [1, 1]]}
