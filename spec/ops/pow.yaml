op: pow
summary: x raised to the power y
family: arithmetic
signature: {inputs: [x, y]}
dtypes: [integer, float]
shape: broadcast
domain:
  signed: y >= 0
accuracy:
  kind: ulp
  ulp: 4.5  # CUDA documents 4 ULP from the rounded result; OpenCL allows 16
  special: x == 0 or y == 0 or x == 1 or isinf(x) or isinf(y)  # C99 Annex F
  # The fast form is exp2(y * log2(x)).
  extra: {approx_math: "size * (exp(abs(y) * (2 ** -22 + 4 * ulp(log2(abs(x))))) - 1)"}
edges:
  integer:
    - {x: "integers(-12, 12)", y: "integers(0, 70)"}
    - {y: [31, 32, 33, 63, 64, 65, 127, 256, max, "integers(0, 8)"]}
    - {x: [-1, 0, 1, 2, 3]}
  float:
    # Results beside the overflow and underflow thresholds, and anywhere between.
    - x: ["loguniform(1.01, 1000)", "loguniform(0.001, 0.99)", "1 + loguniform(eps, 0.01)", "loguniform(tiny * eps, max)"]
      y: [log(max) / log(x), log(tiny) / log(x), "uniform(log(tiny * eps), log(max)) / log(x)"]
    # A negative base needs a whole exponent, whose parity gives the sign.
    - {x: "-loguniform(0.1, 10)", y: "integers(-40, 40)"}
    - {x: [-1, -1 - eps, eps - 1, -0.0, -inf], y: ["floor(loguniform(1, 8 / eps))", "-floor(loguniform(1, 8 / eps))"]}
    - {x: [2, 10, 0.5, e], y: ["integers(-40, 40)", "uniform(-40, 40)"]}
    - {y: [0.5, -0.5, 1 / 3, 0.25, 1.5, 2, 3, 4, -1, -2, -3]}
examples:
  - {dtypes: [float], inputs: [[-.inf, -0.0, .nan, 1, -8], [0.5, 0.5, 0, .nan, 0.5]], expect: [.inf, 0, 1, 1, .nan]}
  - {dtypes: [int64, uint64], inputs: [[3, 0], [39, 0]], expect: [4052555153018976267, 1]}
  # From MindSpore's operator tests (see docs/specs.md).
  - {inputs: [5, 2], expect: 25}
  - {inputs: [3, [[2, 2], [2, 2]]], expect: [[9, 9], [9, 9]]}
