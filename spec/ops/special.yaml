op: igamma
summary: the regularized lower incomplete gamma function P(a, x)
family: special
signature: {inputs: [a, x]}
dtypes: [float]
shape: broadcast
monotonic: [.inf]
slow_reference: true
domain:
  float: [a > 0 or isnan(a), x >= 0 or isnan(x), not (isinf(a) and isinf(x))]
# Wide enough for SciPy up to a = 1e5; too narrow for 1 - igammac or a series cut at 100 terms.
accuracy: {kind: conditioned, ulp: 128, input_ulp: 32}
edges:
  float:
    # The ridge x = a + k sqrt(a), where series converge slowest and implementations switch method.
    - a: ["loguniform(1, 300)", "loguniform(100, 1e5)", "loguniform(1e4, 1e10)", "loguniform(1, eps ** -2)"]
      x: ["a + sqrt(a) * uniform(-3, 3)", "a + sqrt(a) * uniform(-12, 6)", "a - sqrt(a) * uniform(4, 38)", a, a + 1]
    - {a: "loguniform(0.01, 200)", x: ["a * loguniform(0.001, 10)", "loguniform(0.1, 50)"]}
    - {a: "loguniform(eps ** 2, 2)", x: ["loguniform(tiny, 1)", "uniform(0.5, 3)"]}
    - {a: ["integers(1, 40)", "integers(0, 40) + 0.5", "uniform(30, 180)"], x: ["uniform(0, 60)", "uniform(80, 760)"]}
examples:
  - {inputs: [[2, 2, .nan], [0, .inf, 1]], expect: [0, 1, .nan]}
  - {dtypes: [float32], inputs: [[1.0e+7], [1.0e+7]], expect: [0.5000420522]}
  # From MindSpore's operator tests (see docs/specs.md).
  - {dtypes: [float32, float64], inputs: [2.29, 4.22], expect: 0.89248384988445141}
---
op: erf
summary: the error function
family: special
signature: {inputs: [x]}
dtypes: [float]
slow_reference: [float64]
monotonic: true
accuracy: {kind: ulp, ulp: 16, special: isinf(x)}  # OpenCL's
edges:
  float:
    - {x: ["uniform(-6, 6)", "uniform(-1.5, 1.5)", "uniform(-1, 1) * loguniform(eps ** 2, 1)", "uniform(0, 1.1 * sqrt(-log(tiny * eps)))"]}
examples:
  - {dtypes: [float], inputs: [[-0.0, 1, -.inf]], expect: [-0.0, 0.8427007929497149, -1]}
---
op: erfc
summary: 1 - erf(x), accurate where that is small
like: erf
reference: erfc
monotonic: true
examples:
  - {dtypes: [float], inputs: [[0, 1, -.inf, .inf]], expect: [1, 0.15729920705028513, 2, 0]}
  - {dtypes: [float32, float64], inputs: [9], expect: 4.13703174651381e-37}
---
op: lgamma
summary: the logarithm of the absolute value of the gamma function
family: special
signature: {inputs: [x]}
dtypes: [float]
slow_reference: [float64]
accuracy:
  kind: ulp
  ulp: 8  # CUDA documents 6 from the rounded result
  special: x == 1 or x == 2
  # Libraries promise an absolute error around the roots at 1 and 2, and the reflection formula cancels.
  extra: {always: "(3 * (0.5 < x < 3) + 4 * (x < 0) * (4 + abs(x) * log(2 + abs(x)))) * eps / unit"}
edges:
  float:
    - {x: ["uniform(0, 3)", "1 + uniform(-1, 1) * loguniform(eps, 1)", "2 + uniform(-1, 1) * loguniform(eps, 1)", "uniform(3, 200)"]}
    - {x: ["uniform(-12, 0)", "integers(-40, 0) + uniform(-1, 1) * loguniform(eps, 1)", "-loguniform(1, 1 / eps)", "integers(-9, 40)"]}
    - {x: ["max / log(max) * uniform(0.5, 1.5)", "loguniform(tiny * eps, max)"]}
examples:
  - {dtypes: [float], inputs: [[1, 2, 0.5, -0.5, 0, -3, -.inf]], expect: [0, 0, 0.5723649429247001, 1.2655121234846454, .inf, .inf, .inf]}
---
op: igammac
summary: the regularized upper incomplete gamma function Q(a, x) = 1 - P(a, x)
like: igamma
reference: igammac
monotonic: [.inf]
edges:
  float:
    - a: ["loguniform(1, 300)", "loguniform(100, 1e5)", "loguniform(1e4, 1e10)", "loguniform(1, eps ** -2)"]
      x: ["a + sqrt(a) * uniform(-3, 3)", "a + sqrt(a) * uniform(-6, 12)", "a + sqrt(a) * uniform(4, 38)", a, a + 1]
    - {a: "loguniform(0.01, 200)", x: ["a * loguniform(0.1, 100)", "loguniform(0.1, 50)", "uniform(30, -log(tiny))"]}
    # Q is about a E1(x) here, which 1 - P loses.
    - {a: "loguniform(eps ** 2, 2)", x: ["loguniform(tiny, 1)", "uniform(0.3, 3)"]}
    - {a: ["integers(1, 40)", "integers(0, 40) + 0.5"], x: "uniform(0, 90)"}
examples:
  - {inputs: [[2, 2, .nan], [0, .inf, 1]], expect: [1, 0, .nan]}
  - {dtypes: [float32, float64], inputs: [1, 40], expect: 4.248354255291589e-18}
