# opconform run -b my_kernels.py --spec examples/ops
op: softplus
summary: log(1 + exp(x))
family: activation
signature: {inputs: [x]}
dtypes: [float]
reference: softplus.py:softplus
monotonic: true
accuracy: {kind: ulp, ulp: 4}
edges:
  float:
    # Where exp(x) overflows, where it underflows, and where it vanishes beside 1.
    - {x: [log(max), log(tiny), log(eps), "uniform(-40, 40)"]}
examples:
  - {dtypes: [float], inputs: [[0, -.inf]], expect: [0.6931471805599453, 0]}
