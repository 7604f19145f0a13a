op: isnan
summary: whether x is a NaN
family: classification
signature: {inputs: [x]}
dtypes: [integer, float]
result: {all: [bool]}
monotonic: true
accuracy: exact
edges:
  float:
    - {x: [nan, -nan, inf, -inf, max, min, -0.0]}
examples:
  - {inputs: [[1, 0]], expect: [0, 0]}
  - {inputs: [[.nan, .inf]], expect: [1, 0]}
---
op: isinf
summary: whether x is an infinity
like: isnan
reference: isinf
monotonic: true
examples:
  - {inputs: [[1, 0]], expect: [0, 0]}
  - {inputs: [[.nan, -.inf]], expect: [0, 1]}
---
op: isfinite
summary: whether x is neither an infinity nor a NaN
like: isnan
reference: isfinite
monotonic: true
examples:
  - {inputs: [[1, 0]], expect: [1, 1]}
  - {inputs: [[.nan, -.inf]], expect: [0, 0]}
---
op: signbit
summary: whether the sign bit of x is set
like: isnan
reference: signbit
monotonic: true
dtypes: [float]
examples:
  - {inputs: [[-0.0, 0, -.inf, 2]], expect: [1, 0, 1, 0]}
