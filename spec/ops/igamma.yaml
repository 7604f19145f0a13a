op: igamma
summary: the regularized lower incomplete gamma function P(a, x)
family: special
signature: {inputs: [a, x]}
dtypes: [float]
shape: broadcast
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
