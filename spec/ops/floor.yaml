op: floor
summary: the largest whole number that is not above x
family: rounding
signature: {inputs: [x]}
dtypes: [integer, float]
shape: broadcast
accuracy: exact
edges:
  float:
    - {x: ["integers(-300, 300)", "floor(loguniform(1, 4 / eps))", "-floor(loguniform(1, 4 / eps))"]}
examples:
  - {inputs: [[0, 1, 100]], expect: [0, 1, 100]}
  - {inputs: [[2.5, -2.5, -0.0, 0.75, -0.25]], expect: [2, -3, -0.0, 0, -1]}
  - {dtypes: [float32], inputs: [[-1.0e-45]], expect: [-1]}
