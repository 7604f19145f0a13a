op: abs
summary: the absolute value of x; the smallest signed integer stays as it is
family: sign
signature: {inputs: [x]}
dtypes: [integer, float]
monotonic: true
accuracy: exact
edges:
  all:
    - {x: [min, min + 1, "-abs(x)"]}
examples:
  - {inputs: [[3, 0]], expect: [3, 0]}
  - {inputs: [-3], expect: 3}
  - {inputs: [[-0.0, -.inf]], expect: [0, .inf]}
  - {dtypes: [int8], inputs: [-128], expect: -128}
---
op: sign
summary: -1, 0 or 1 as x is negative, zero or positive; NaN for a NaN
like: abs
reference: sign
monotonic: true
accuracy: {kind: exact, note: The sign of -0.0 may be either zero.}
examples:
  - {inputs: [[3, 0]], expect: [1, 0]}
  - {inputs: [-3], expect: -1}
  - {inputs: [[.nan, -.inf]], expect: [.nan, -1]}
---
op: copysign
summary: the size of x with the sign bit of y
family: sign
signature: {inputs: [x, y]}
dtypes: [float]
monotonic: true
accuracy: exact
edges:
  float:
    - {y: [0, -0.0, nan, -nan, -tiny * eps]}
examples:
  - {inputs: [[3, -3, 0], [-0.0, 0, -1]], expect: [-3, 3, -0.0]}
---
op: positive
summary: +x, in new memory
family: sign
signature: {inputs: [x]}
dtypes: [integer, float, complex]
monotonic: true
accuracy: exact
edges:
  all:
    - {x: [min, -0.0]}
examples:
  - {inputs: [[3, 0]], expect: [3, 0]}
