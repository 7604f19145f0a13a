op: multiply
summary: x * y
family: arithmetic
signature: {inputs: [x, y]}
dtypes: [integer, float, complex]
shape: broadcast
accuracy: {kind: correctly_rounded, norm_ulp: 3}
edges:
  integer:
    - {y: [max / x, min / x, 2 ** 24 / x, 2 ** 53 / x]}
  float:
    - {y: [max / x, tiny / x, 1 / x, "tiny / x * loguniform(eps / 4, 1)"]}
    # Products with one bit too many, which are ties.
    - {x: [1.5, 3, 5, -7], y: "integers(1 / eps, 2 / eps)"}
examples:
  - {dtypes: [float], inputs: [[-0.0, 0, -2], [3, .inf, 0]], expect: [-0.0, .nan, -0.0]}
  - {inputs: [[1+2j], [3-1j]], expect: [5+5j]}
  # From MindSpore's operator tests (see docs/specs.md).
  - {inputs: [5, 2], expect: 10}
  - {inputs: [3, [[4, -2], [2, 17]]], expect: [[12, -6], [6, 51]]}
