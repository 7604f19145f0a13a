op: sqrt
summary: the square root of x; for complex x, the one whose real part is not negative
family: arithmetic
signature: {inputs: [x]}
dtypes: [float, complex]
shape: broadcast
accuracy: {kind: correctly_rounded, norm_ulp: 6, wider: {fused: 3, approx_math: 3.5}}
edges:
  float:
    - {x: ["integers(1, sqrt(2 / eps)) ** 2", "1 + eps * integers(-64, 64)", "loguniform(tiny * eps, max)"]}
  complex:
    # Beside the negative real axis, the textbook formula cancels.
    - {x: ["-loguniform(0.01, 100) + 1j * loguniform(eps ** 2, 1)", "loguniform(0.01, 100) - 1j * loguniform(eps ** 2, 1)"]}
examples:
  - {inputs: [[4, 2.25, 0]], expect: [2, 1.5, 0]}
  - {dtypes: [float], inputs: [[-0.0, -1, .inf]], expect: [-0.0, .nan, .inf]}
  - {inputs: [[-3+4j, -4+0j, -4-0j]], expect: [1+2j, 2j, 0-2j]}
