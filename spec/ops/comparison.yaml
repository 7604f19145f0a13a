op: less
summary: x < y
family: comparison
signature: {inputs: [x, y]}
dtypes: [integer, float]
monotonic: true
result: {all: [bool]}
accuracy: exact
edges:
  # Equal or neighbouring values, which a narrower type or a subtraction confuses.
  all:
    - {y: [x, -1.0 * x]}
    - {x: ["max * uniform(0.5, 1)", "min * uniform(0.5, 1)"], y: [x, -1.0 * x]}
  float:
    - {x: "tiny * uniform(-2, 2)", y: [x, 0]}
examples:
  - {inputs: [[1, 2, 3], 2], expect: [1, 0, 0]}
  - {inputs: [[.nan, -0.0], [.nan, 0]], expect: [0, 0]}
---
op: less_equal
summary: x <= y
like: less
reference: less_equal
monotonic: true
examples:
  - {inputs: [[1, 2, 3], 2], expect: [1, 1, 0]}
  - {inputs: [[.nan, -0.0], [.nan, 0]], expect: [0, 1]}
---
op: greater
summary: x > y
like: less
reference: greater
monotonic: true
examples:
  - {inputs: [[1, 2, 3], 2], expect: [0, 0, 1]}
  - {inputs: [[.nan, -0.0], [.nan, 0]], expect: [0, 0]}
---
op: greater_equal
summary: x >= y
like: less
reference: greater_equal
monotonic: true
examples:
  - {inputs: [[1, 2, 3], 2], expect: [0, 1, 1]}
  - {inputs: [[.nan, -0.0], [.nan, 0]], expect: [0, 1]}
---
op: equal
summary: x == y
like: less
reference: equal
dtypes: [bool, integer, float]
examples:
  - {inputs: [[0, 1], 1], expect: [0, 1]}
  - {inputs: [[.nan, -0.0], [.nan, 0]], expect: [0, 1]}
---
op: not_equal
summary: x != y
like: equal
reference: not_equal
examples:
  - {inputs: [[0, 1], 1], expect: [1, 0]}
  - {inputs: [[.nan, -0.0], [.nan, 0]], expect: [1, 0]}
