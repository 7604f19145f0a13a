# Limits are OpenCL's. Those under approx_math are CUDA's for its fast intrinsics.
op: sin
summary: the sine of x, in radians
family: trigonometry
signature: {inputs: [x]}
dtypes: [float]
accuracy:
  kind: ulp
  ulp: 4
  # CUDA gives a bound up to pi. Past that, the argument is scaled to turns in float32.
  extra: {approx_math: "(2 ** -21.19 + 2 ** -22 * abs(x) * (abs(x) > pi)) / unit"}
edges:
  float:
    # Beside a multiple of pi / 2, range reduction cancels.
    - {x: ["pi / 4 * integers(-64, 64)", "pi / 2 * floor(loguniform(1, 1 / eps))", "-pi / 2 * floor(loguniform(1, 1e6))"]}
    - {x: ["uniform(-7, 7)", "uniform(-1, 1) * loguniform(eps, 1)", "loguniform(10, 1e10)", "loguniform(1e4, max)"]}
    # The float32 and the float64 that come closest to such a multiple.
    - {x: [16367173 * 2 ** 72, 6381956970095103 * 2 ** 797]}
examples:
  - {inputs: [[0, -0.0, .inf]], expect: [0, -0.0, .nan]}
  - {dtypes: [float64], inputs: [1.0e+22], expect: -0.8522008497671888}
---
op: cos
summary: the cosine of x, in radians
like: sin
reference: cos
accuracy:
  kind: ulp
  ulp: 4
  special: x == 0
  extra: {approx_math: "(2 ** -21.19 + 2 ** -22 * abs(x) * (abs(x) > pi)) / unit"}
examples:
  - {inputs: [[0, -0.0, -.inf]], expect: [1, 1, .nan]}
  - {dtypes: [float], inputs: [1], expect: 0.5403023058681398}
---
op: tan
summary: the tangent of x, in radians
like: sin
reference: tan
accuracy:
  kind: ulp
  ulp: 5
  # A quotient of the fast sine and cosine, and so unbounded where the cosine's error reaches its size.
  extra:
    approx_math: >-
      2 ** -20 * (1 + abs(x) / 2) * (1 + (size * unit) ** 2) / unit
      + 1e300 * (size * unit * (1 + abs(x) / 2) > 2 ** 19)
examples:
  - {inputs: [[0, -0.0, .inf]], expect: [0, -0.0, .nan]}
  - {dtypes: [float], inputs: [1], expect: 1.5574077246549023}
---
op: asin
summary: the inverse sine of x, from -pi / 2 to pi / 2
family: trigonometry
signature: {inputs: [x]}
dtypes: [float]
monotonic: [-1, 1]
accuracy: {kind: ulp, ulp: 4}
edges:
  float:
    - {x: ["uniform(-1, 1)", "1 - loguniform(eps / 2, 1)", "loguniform(eps / 2, 1) - 1", "uniform(-1, 1) * loguniform(eps, 1)"]}
examples:
  - {dtypes: [float], inputs: [[-0.0, 1, 2]], expect: [-0.0, 1.5707963267948966, .nan]}
---
op: acos
summary: the inverse cosine of x, from 0 to pi
like: asin
reference: acos
monotonic: [-1, 1]
accuracy: {kind: ulp, ulp: 4, special: x == 1}
examples:
  - {dtypes: [float], inputs: [[1, -1, 2]], expect: [0, 3.141592653589793, .nan]}
---
op: atan
summary: the inverse tangent of x, from -pi / 2 to pi / 2
family: trigonometry
signature: {inputs: [x]}
dtypes: [float]
monotonic: true
accuracy: {kind: ulp, ulp: 5}
edges:
  float:
    - {x: ["uniform(-3, 3)", "uniform(-1, 1) * loguniform(eps, 1 / eps)", sqrt(2) - 1, sqrt(2) + 1]}
examples:
  - {dtypes: [float], inputs: [[-0.0, 1, -.inf]], expect: [-0.0, 0.7853981633974483, -1.5707963267948966]}
---
op: atan2
summary: the angle of the point (x, y), from -pi to pi
family: trigonometry
signature: {inputs: [y, x]}
dtypes: [float]
monotonic: true
accuracy: {kind: ulp, ulp: 6}
edges:
  float:
    - {x: [y, -y, "y * uniform(-3, 3)", "y * uniform(-1, 1) * loguniform(eps ** 2, eps ** -2)"]}
    - {y: ["max * uniform(-1, 1)", "tiny * uniform(-2, 2)"], x: ["max * uniform(-1, 1)", "tiny * uniform(-2, 2)"]}
examples:
  - dtypes: [float]
    inputs: [[0, -0.0, -0.0, .inf], [-0.0, -1, 0, .inf]]
    expect: [3.141592653589793, -3.141592653589793, -0.0, 0.7853981633974483]
