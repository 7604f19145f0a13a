op: floor
summary: the largest whole number that is not above x
family: rounding
signature: {inputs: [x]}
dtypes: [integer, float]
shape: broadcast
monotonic: true
accuracy: exact
edges:
  float:
    - {x: ["integers(-300, 300)", "floor(loguniform(1, 4 / eps))", "-floor(loguniform(1, 4 / eps))"]}
examples:
  - {inputs: [[0, 1, 100]], expect: [0, 1, 100]}
  - {inputs: [[2.5, -2.5, -0.0, 0.75, -0.25]], expect: [2, -3, -0.0, 0, -1]}
  - {dtypes: [float32], inputs: [[-1.0e-45]], expect: [-1]}
---
op: rint
summary: the same as round
like: round
examples:
  - {inputs: [[0, 1, 100]], expect: [0, 1, 100]}
  - {inputs: [[0.5, 1.5, 2.5, -0.5, -3.5]], expect: [0, 2, 2, -0.0, -4]}
---
op: round
summary: the nearest whole number, with ties going to the even one
family: rounding
signature: {inputs: [x]}
dtypes: [integer, float]
shape: broadcast
monotonic: true
accuracy: exact
edges:
  float:
    - {x: ["integers(-300, 300) + 0.5", "floor(loguniform(1, 1 / eps)) + 0.5", "-floor(loguniform(1, 1 / eps)) - 0.5"]}
    # Adding a half before flooring rounds these odd numbers up.
    - {x: ["integers(1 / eps, 2 / eps)", "-integers(1 / eps, 2 / eps)"]}
examples:
  - {inputs: [[0, 1, 100]], expect: [0, 1, 100]}
  # From MindSpore's operator tests (see docs/specs.md).
  - dtypes: [float16, float32]
    inputs: [[0.9920, -0.4077, 0.9734, -1.0362, 1.5, -2.5, 4.5]]
    expect: [1, -0.0, 1, -1, 2, -2, 4]
---
op: ceil
summary: the smallest whole number that is not below x
like: floor
reference: ceil
monotonic: true
examples:
  - {inputs: [[0, 1, 100]], expect: [0, 1, 100]}
  - {inputs: [[0.25, -0.25, -1.5]], expect: [1, -0.0, -1]}
---
op: trunc
summary: x rounded towards zero
like: ceil
reference: trunc
monotonic: true
examples:
  - {inputs: [[0, 1, 100]], expect: [0, 1, 100]}
  - {inputs: [[0.75, -0.75, -1.5]], expect: [0, -0.0, -1]}
---
op: nextafter
summary: the next value of the dtype after x, towards y
family: rounding
signature: {inputs: [x, y]}
dtypes: [float]
monotonic: true
accuracy: exact
edges:
  float:
    - {x: ["2 ** integers(-9, 9)", "-2 ** integers(-9, 9)", 0, tiny, -tiny * eps, max], y: [x, -x, inf, -inf, 0]}
examples:
  - {inputs: [[0, -0.0, 1], [-0.0, 0, .nan]], expect: [-0.0, 0, .nan]}
  - {dtypes: [float16], inputs: [[1, 1, .inf], [2, 0, 0]], expect: [1.0009765625, 0.99951171875, 65504]}
