op: identity
summary: a copy of x in new memory
family: copy
signature: {inputs: [x]}
dtypes: [all]
shape: broadcast
monotonic: true
accuracy: exact
examples:
  - {inputs: [[[1, 0], [0, 1]]], expect: [[1, 0], [0, 1]]}
  - {inputs: [[-0.0, .nan, -.inf]], expect: [-0.0, .nan, -.inf]}
