op: logical_and
summary: whether x and y both hold
family: logic
signature: {inputs: [x, y]}
dtypes: [bool]
accuracy: exact
examples:
  - {inputs: [[0, 0, 1, 1], [0, 1, 0, 1]], expect: [0, 0, 0, 1]}
---
op: logical_or
summary: whether x or y holds
like: logical_and
reference: logical_or
examples:
  - {inputs: [[0, 0, 1, 1], [0, 1, 0, 1]], expect: [0, 1, 1, 1]}
---
op: logical_xor
summary: whether exactly one of x and y holds
like: logical_and
reference: logical_xor
monotonic: true
examples:
  - {inputs: [[0, 0, 1, 1], [0, 1, 0, 1]], expect: [0, 1, 1, 0]}
---
op: logical_not
summary: whether x does not hold
family: logic
signature: {inputs: [x]}
dtypes: [bool]
accuracy: exact
examples:
  - {inputs: [[0, 1]], expect: [1, 0]}
