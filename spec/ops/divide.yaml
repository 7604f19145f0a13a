op: divide
summary: x / y; integers are converted to float32 or float64 first
family: arithmetic
signature: {inputs: [x, y]}
dtypes: [integer, float, complex]
result: {integer: [float32, float64]}
shape: broadcast
domain:
  integer: y != 0
  signed: x != min or y != -1
accuracy: {kind: correctly_rounded, norm_ulp: 6, wider: {fused: 2.5, approx_math: 2.5}}
edges:
  all:
    # Exact quotients, which multiplying by a reciprocal misses.
    - {y: "integers(1, 127)", x: [y, "y * integers(-100, 100)"]}
  float:
    - {y: [x / max, x / tiny, x, "x / tiny * loguniform(1, 4 / eps)"]}
examples:
  - {dtypes: [float], inputs: [[1, 0, 41], [-0.0, 0, 41]], expect: [-.inf, .nan, 1]}
  - {inputs: [[5+5j], [3-1j]], expect: [1+2j]}
  # Smith's method overflows here, and the textbook formula does not.
  - dtypes: [complex128]
    inputs: [[7.6e+307+1.3e+308j], [0.66+0.65j]]
    expect: [1.5692809695839647e+308+4.2419298450064096e+307j]
  # From MindSpore's operator tests (see docs/specs.md).
  - {inputs: [5, 2], expect: 2.5}
  - {inputs: [[[4, -2], [6, 15]], [[2, 2], [3, 3]]], expect: [[2, -1], [2, 5]]}
  - {inputs: [3, [[2, -2], [2, -2]]], expect: [[1.5, -1.5], [1.5, -1.5]]}
