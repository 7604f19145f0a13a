op: round
summary: the nearest whole number, with ties going to the even one
family: rounding
signature: {inputs: [x]}
dtypes: [integer, float]
shape: broadcast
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
