op: remainder
summary: Python's x % y, which has the sign of y even when it is zero
family: arithmetic
signature: {inputs: [x, y]}
dtypes: [integer, float]
shape: broadcast
domain:
  integer: y != 0
  signed: x != min or y != -1
accuracy: correctly_rounded
edges:
  all:
    # Whole quotients and their neighbours, small and past the significand.
    - {x: ["y * integers(-20, 20)", "y * floor(loguniform(1, 2 ** (precision + 4)))", -y]}
    - {y: ["integers(-10, 10)", "2 ** integers(0, precision)"]}
  float:
    - {y: [0.1, -0.1, 0.3, 1 / 3, pi], x: ["integers(-100, 100)", "y * integers(-100, 100)"]}
    - {x: ["y * eps * uniform(-1, 1)", "tiny * uniform(-2, 2)"]}
examples:
  - {dtypes: [signed, float], inputs: [[7, -7, 7, -7, 6], [3, 3, -3, -3, -3]], expect: [1, 2, -2, -1, -0.0]}
  - {dtypes: [float], inputs: [[1, -1, .inf, 1], [.inf, .inf, 1, 0]], expect: [1, .inf, .nan, .nan]}
  - {dtypes: [float64], inputs: [[1.0e+17], [3]], expect: [1]}
  # From MindSpore's operator tests (see docs/specs.md).
  - {inputs: [5, 2], expect: 1}
  - {inputs: [3, [[2, -2], [2, -2]]], expect: [[1, -1], [1, -1]]}
