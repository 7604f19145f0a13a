op: bitwise_and
summary: x & y
family: bitwise
signature: {inputs: [x, y]}
dtypes: [bool, integer]
accuracy: exact
edges:
  integer:
    - {y: [x, "2 ** integers(0, precision - 1)", min, max]}
examples:
  - {inputs: [[0, 0, 1, 1], [0, 1, 0, 1]], expect: [0, 0, 0, 1]}
  - {inputs: [12, 10], expect: 8}
---
op: bitwise_or
summary: x | y
like: bitwise_and
reference: bitwise_or
examples:
  - {inputs: [[0, 0, 1, 1], [0, 1, 0, 1]], expect: [0, 1, 1, 1]}
  - {inputs: [12, 10], expect: 14}
---
op: bitwise_xor
summary: x ^ y
like: bitwise_and
reference: bitwise_xor
examples:
  - {inputs: [[0, 0, 1, 1], [0, 1, 0, 1]], expect: [0, 1, 1, 0]}
  - {inputs: [12, 10], expect: 6}
---
op: bitwise_invert
summary: ~x
family: bitwise
signature: {inputs: [x]}
dtypes: [bool, integer]
accuracy: exact
edges:
  integer:
    - {x: "2 ** integers(0, precision - 1)"}
examples:
  - {dtypes: [bool], inputs: [[0, 1]], expect: [1, 0]}
  - {inputs: [[0, 5]], expect: [-1, -6]}
  - {dtypes: [uint8], inputs: [5], expect: 250}
  - {dtypes: [uint16], inputs: [5], expect: 65530}
  - {dtypes: [uint32], inputs: [5], expect: 4294967290}
  - {dtypes: [uint64], inputs: [5], expect: 18446744073709551610}
---
op: bitwise_left_shift
summary: x << y; bits past the width are lost
family: bitwise
signature: {inputs: [x, y]}
dtypes: [integer]
domain:
  integer: 0 <= y < precision
accuracy: exact
edges:
  integer:
    - {x: [x, 1, -1, min, max, "max * uniform(-1, 1)"], y: ["integers(0, precision - 1)", precision - 1]}
examples:
  - {inputs: [[3, 1], [2, 0]], expect: [12, 1]}
  - {dtypes: [int8], inputs: [3, 7], expect: -128}
---
op: bitwise_right_shift
summary: x >> y, which keeps the sign of a signed x
like: bitwise_left_shift
reference: bitwise_right_shift
examples:
  - {inputs: [13, 2], expect: 3}
  - {inputs: [[-5, -1], [1, 7]], expect: [-3, -1]}
