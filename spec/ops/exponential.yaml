# Limits are OpenCL's. Those under approx_math are CUDA's for its fast intrinsics.
op: exp
summary: e to the power x
family: exponential
signature: {inputs: [x]}
dtypes: [float]
monotonic: true
accuracy:
  kind: ulp
  ulp: 3
  special: x == 0 or isinf(x)
  extra:
    fused: 2.001 * ulp(x) * size  # the argument may move 2 ULP
    approx_math: floor(1.173 * abs(x))
edges:
  float:
    - {x: [log(max), log(tiny), log(tiny * eps), log(tiny * eps / 2), "uniform(log(tiny * eps) - 2, log(max) + 2)"]}
    - {x: ["uniform(log(max) - 1, log(max))", "uniform(log(tiny * eps), log(tiny))", "uniform(-1, 1) * loguniform(eps / 8, 1)"]}
    # Where range reduction moves to the next power of two.
    - {x: "log(2) / 2 * integers(2 * log2(tiny), 2 * log2(max))"}
examples:
  - {inputs: [[0, -0.0, -.inf, .inf, .nan]], expect: [1, 1, 0, .inf, .nan]}
  - {dtypes: [float], inputs: [1], expect: 2.718281828459045}
---
op: expm1
summary: exp(x) - 1, accurate near 0
like: exp
reference: expm1
monotonic: true
accuracy: {kind: ulp, ulp: 3, special: isinf(x)}
examples:
  - {inputs: [[0, -0.0, -.inf]], expect: [0, -0.0, -1]}
  - {dtypes: [float32, float64], inputs: [1.0e-10], expect: 1.00000000005e-10}
---
op: log
summary: the natural logarithm of x
family: exponential
signature: {inputs: [x]}
dtypes: [float]
monotonic: true
accuracy:
  kind: ulp
  ulp: 3
  special: x == 1
  extra: {approx_math: "0.5 + 2 ** -21.41 * (0.5 <= x <= 2) / unit"}
edges:
  float:
    - {x: ["1 + uniform(-1, 1) * loguniform(eps, 0.5)", "uniform(0.5, 2)", "loguniform(tiny * eps, tiny)", "loguniform(tiny, max)"]}
    # Range reduction splits each binade near these points.
    - {x: ["sqrt(2) * 2 ** integers(-12, 12)", "2 ** integers(-12, 12) * 2 / 3", "10 ** integers(-4, 22)", "exp(integers(-9, 9))"]}
examples:
  - {inputs: [[1, 0, -0.0, -1, .inf]], expect: [0, -.inf, -.inf, .nan, .inf]}
  - {dtypes: [float], inputs: [2], expect: 0.6931471805599453}
---
op: log2
summary: the logarithm of x to base 2
like: log
reference: log2
monotonic: true
accuracy: {kind: ulp, ulp: 3, special: x == 1, extra: {approx_math: "2 ** -22 * (0.5 <= x <= 2) / unit"}}
examples:
  - {inputs: [[1, 8, 0.25, 0]], expect: [0, 3, -2, -.inf]}
---
op: log10
summary: the logarithm of x to base 10
like: log
reference: log10
monotonic: true
accuracy: {kind: ulp, ulp: 3, special: x == 1, extra: {approx_math: "0.5 + 2 ** -24 * (0.5 <= x <= 2) / unit"}}
examples:
  - {inputs: [[1, 100, 0]], expect: [0, 2, -.inf]}
---
op: log1p
summary: log(1 + x), accurate near 0
family: exponential
signature: {inputs: [x]}
dtypes: [float]
monotonic: [-1]
accuracy: {kind: ulp, ulp: 2}
edges:
  float:
    - {x: ["uniform(-1, 1) * loguniform(eps ** 2, 1)", "-1 + loguniform(eps / 2, 1)", "loguniform(1, max)", "uniform(-0.5, 1)", -1]}
examples:
  - {inputs: [[0, -0.0, -1, -2, .inf]], expect: [0, -0.0, -.inf, .nan, .inf]}
  - {dtypes: [float32, float64], inputs: [1.0e-10], expect: 9.9999999995e-11}
---
op: logaddexp
summary: log(exp(x) + exp(y)), without overflow
family: exponential
signature: {inputs: [x, y]}
dtypes: [float]
monotonic: true
accuracy:
  kind: ulp
  ulp: 8
  # max + log1p(exp(-d)) can cancel, so the second term's own error counts.
  extra:
    always: exp(-abs(x - y)) / unit * eps * (6 + 3 * abs(x - y))
    flush_subnormals: tiny / unit
edges:
  float:
    - {y: [x, "x + uniform(-2, 2)", "x + log(eps) * uniform(-1.2, 1.2)"]}
    - {x: ["log(max) + uniform(-2, 9)", "log(tiny) + uniform(-30, 2)"], y: [x, "x + uniform(-9, 9)"]}
    - {x: "-loguniform(eps, 5)", y: log(1 - exp(x))}
    - {x: [0, "uniform(-1, 1) * loguniform(tiny, 1)"], y: "uniform(log(tiny), 0)"}
examples:
  - {inputs: [[-.inf, .inf, .inf, 3, .inf], [-.inf, .inf, -.inf, -.inf, .nan]], expect: [-.inf, .inf, .inf, 3, .nan]}
  - {dtypes: [float], inputs: [1000, 1000], expect: 1000.6931471805599}
