op: negative
summary: -x
family: arithmetic
signature: {inputs: [x]}
dtypes: [integer, float, complex]
shape: broadcast
accuracy: exact
examples:
  - {dtypes: [signed, float], inputs: [[1, -2, 0]], expect: [-1, 2, -0.0]}
  - {dtypes: [int8], inputs: [[-128]], expect: [-128]}
  - {dtypes: [uint8], inputs: [[1]], expect: [255]}
  - {dtypes: [unsigned], inputs: [[0]], expect: [0]}
  - {inputs: [[1-2j]], expect: [-1+2j]}
