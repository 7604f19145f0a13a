op: rint
summary: the same as round
like: round
examples:
  - {inputs: [[0, 1, 100]], expect: [0, 1, 100]}
  - {inputs: [[0.5, 1.5, 2.5, -0.5, -3.5]], expect: [0, 2, 2, -0.0, -4]}
