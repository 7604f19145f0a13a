op: reciprocal
summary: 1 / x
family: arithmetic
signature: {inputs: [x]}
dtypes: [float, complex]
shape: broadcast
accuracy: {kind: correctly_rounded, norm_ulp: 6, wider: {fused: 2.5, approx_math: 2.5}}
edges:
  float:
    - {x: [1 / max, 1 / tiny, "max * uniform(-1, 1)", "tiny * uniform(-1, 1)", "2 - eps * integers(1, 64)"]}
examples:
  - {inputs: [[2, -4, 0.125]], expect: [0.5, -0.25, 8]}
  - {dtypes: [float], inputs: [[0, -0.0, -.inf]], expect: [.inf, -.inf, -0.0]}
  - {inputs: [[1+1j]], expect: [0.5-0.5j]}
