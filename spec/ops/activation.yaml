op: sigmoid
summary: 1 / (1 + exp(-x))
family: activation
signature: {inputs: [x]}
dtypes: [float]
monotonic: true
accuracy:
  kind: ulp
  ulp: 8  # exp's 3 ULP can be 6 of the result, and two more operations round
  special: isinf(x)
  extra:
    always: size * (x < log(tiny))  # exp(-x) overflows, and the result is then 0
    fused: 4 + 2.001 * ulp(x) * size * (x < 17)
    approx_math: 4 + 2.35 * abs(x) * (x < 17)
edges:
  float:
    - {x: [log(max), -log(max), log(tiny), log(eps), -log(eps), "uniform(log(tiny * eps), log(max) + 9)", "uniform(-20, 20)"]}
examples:
  - {inputs: [[0, .inf, -.inf, 1024]], expect: [0.5, 1, 0, 1]}
---
op: gelu
summary: x times the normal distribution function of x, or its approximation by tanh
family: activation
signature:
  attrs: {approximate: {default: none, values: [tanh]}}
operands: {x: [...]}
dtypes: [float]
domain:
  float: x != -inf  # the formula gives NaN, and the limit is 0
accuracy: {input_ulp: 16}  # erf's limit also near 0, where 1 + erf would hide it; admits the forms with erfc and sigmoid
formula: |
  if approximate == "tanh":
      curve = tanh((2 / pi) ** 0.5 * (x + 0.044715 * x * x * x))
  else:
      curve = erf(x * 0.5 ** 0.5)
  return x * (0.5 * (1 + curve))
edges:
  float:
    - {x: ["uniform(-6, 6)", "uniform(-1, 1) * loguniform(eps, 1)", "loguniform(4, max)", "max * uniform(0.5, 1)"]}
examples:
  - {dtypes: [float], inputs: [[0, 1, 100]], expect: [0, 0.8413447460685429, 100]}
  - {dtypes: [float], inputs: [1], attrs: {approximate: tanh}, expect: 0.8411919906082768}
---
op: silu
summary: x times sigmoid(x)
family: activation
operands: {x: [...]}
dtypes: [float]
domain:
  float: x != -inf  # the formula gives NaN, and the limit is 0
formula: x * (1 / (1 + exp(-x)))
edges:
  float:
    - {x: ["uniform(-20, 20)", "log(max) * uniform(-1.2, 1.2)", "loguniform(4, max)"]}
examples:
  - {dtypes: [float], inputs: [[0, 1, 1000]], expect: [0, 0.7310585786300049, 1000]}
