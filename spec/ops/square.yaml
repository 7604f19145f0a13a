op: square
summary: x * x
family: arithmetic
signature: {inputs: [x]}
dtypes: [integer, float, complex]
shape: broadcast
accuracy: {kind: correctly_rounded, norm_ulp: 3}
edges:
  integer:
    - {x: [sqrt(max), -sqrt(max), 4097, 94906267]}
  float:
    - {x: [sqrt(max), sqrt(tiny), sqrt(tiny) * sqrt(eps / 2), "sqrt(tiny) * loguniform(sqrt(eps) / 4, 2)"]}
    # Squares with one bit too many, which are ties.
    - {x: "integers(sqrt(2 / eps), sqrt(4 / eps))"}
examples:
  - {inputs: [[1+2j]], expect: [-3+4j]}
  # From MindSpore's operator tests (see docs/specs.md).
  - {inputs: [[1, 2, 3]], expect: [1, 4, 9]}
