# Limits are OpenCL's. Those under approx_math are CUDA's for its fast intrinsics.
op: sinh
summary: the hyperbolic sine of x
family: hyperbolic
signature: {inputs: [x]}
dtypes: [float]
monotonic: true
accuracy: {kind: ulp, ulp: 4}
edges:
  float:
    # exp(x) overflows log(2) before the result does.
    - {x: ["log(max) + uniform(-1, 1)", "-log(max) + uniform(-1, 1)", log(max) + log(2), "log(max) * uniform(-1, 1)"]}
    - {x: ["uniform(-1, 1) * loguniform(eps, 2)", "uniform(-3, 3)", "log(eps) * uniform(-0.7, 0.7)"]}
examples:
  - {dtypes: [float], inputs: [[-0.0, 1, -.inf]], expect: [-0.0, 1.1752011936438014, -.inf]}
---
op: cosh
summary: the hyperbolic cosine of x
like: sinh
reference: cosh
monotonic: true
accuracy: {kind: ulp, ulp: 4, special: x == 0}
examples:
  - {dtypes: [float], inputs: [[-0.0, 1, -.inf]], expect: [1, 1.5430806348152437, .inf]}
---
op: tanh
summary: the hyperbolic tangent of x
like: sinh
reference: tanh
monotonic: true
accuracy: {kind: ulp, ulp: 5, special: isinf(x), extra: {approx_math: 2 ** -11 * size}}
examples:
  - {dtypes: [float], inputs: [[-0.0, 1, -.inf, 1000]], expect: [-0.0, 0.7615941559557649, -1, 1]}
---
op: asinh
summary: the inverse hyperbolic sine of x
family: hyperbolic
signature: {inputs: [x]}
dtypes: [float]
monotonic: true
accuracy: {kind: ulp, ulp: 4}
edges:
  float:
    - {x: ["uniform(-1, 1) * loguniform(eps, 1 / eps)", "sqrt(max) * uniform(-2, 2)", "max * uniform(-1, 1)", "uniform(-3, 3)"]}
examples:
  - {dtypes: [float], inputs: [[-0.0, -1, .inf]], expect: [-0.0, -0.881373587019543, .inf]}
---
op: acosh
summary: the inverse hyperbolic cosine of x
like: asinh
reference: acosh
monotonic: [1]
accuracy: {kind: ulp, ulp: 4, special: x == 1}
edges:
  float:
    - {x: ["1 + loguniform(eps, 4)", "loguniform(1, max)", "sqrt(max) * uniform(0.5, 2)", "max * uniform(0.2, 1)", "-loguniform(1, max)"]}
examples:
  - {dtypes: [float], inputs: [[1, 2, 0.5]], expect: [0, 1.3169578969248166, .nan]}
---
op: atanh
summary: the inverse hyperbolic tangent of x
like: asin
reference: atanh
monotonic: [-1, 1]
family: hyperbolic
accuracy: {kind: ulp, ulp: 5}
examples:
  - {dtypes: [float], inputs: [[-0.0, 0.5, -1, 2]], expect: [-0.0, 0.5493061443340549, -.inf, .nan]}
