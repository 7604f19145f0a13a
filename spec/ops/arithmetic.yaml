op: add
summary: x + y
family: arithmetic
signature: {inputs: [x, y]}
dtypes: [integer, float, complex]
shape: broadcast
monotonic: true
accuracy: correctly_rounded
edges:
  integer:
    - {y: [max - x, min - x, -x]}
  float:
    - {y: [x, -x]}
    # Half an ULP of x: a tie, whose neighbours show a result that was rounded twice.
    - {y: ["2 ** floor(log2(abs(x))) * eps / 2", "-2 ** floor(log2(abs(x))) * eps / 2"]}
    - {x: "max * uniform(0.5, 1)", y: [max - x, x - max]}
    - {x: "tiny * uniform(-4, 4)", y: "tiny * uniform(-4, 4)"}
examples:
  - {inputs: [[[1], [2]], [10, 20]], expect: [[11, 21], [12, 22]]}
  - {dtypes: [float], inputs: [[-0.0, -0.0, .inf], [-0.0, 0, -.inf]], expect: [-0.0, 0, .nan]}
  - {dtypes: [int8], inputs: [[127], 1], expect: [-128]}
  # From MindSpore's operator tests (see docs/specs.md).
  - {inputs: [5, 2], expect: 7}
  - {inputs: [3, [[4, -2], [2, 17]]], expect: [[7, 1], [5, 20]]}
---
op: divide
summary: x / y; integers are converted to float32 or float64 first
family: arithmetic
signature: {inputs: [x, y]}
dtypes: [integer, float, complex]
result: {integer: [float32, float64]}
shape: broadcast
monotonic: true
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
---
op: rsqrt
summary: 1 / sqrt(x)
family: arithmetic
signature: {inputs: [x]}
dtypes: [float]
monotonic: true
accuracy: {kind: ulp, ulp: 2, wider: {approx_math: 2.5}}
edges:
  float:
    - {x: ["4 ** integers(-7, 7)", "uniform(1, 4)", "loguniform(tiny * eps, tiny)", "loguniform(tiny, max)", "max * uniform(0.2, 1)"]}
examples:
  - {inputs: [[4, 0, -0.0, -1, .inf]], expect: [0.5, .inf, -.inf, .nan, 0]}
---
op: hypot
summary: sqrt(x * x + y * y), without overflow or underflow on the way
family: arithmetic
signature: {inputs: [x, y]}
dtypes: [float]
monotonic: true
accuracy: {kind: ulp, ulp: 4, special: x == 0 or y == 0}
edges:
  float:
    - x: ["max * uniform(0.3, 1)", "sqrt(max) * loguniform(0.1, 10)", "sqrt(tiny) * loguniform(eps, 10)", "tiny * uniform(0, 4)"]
      y: [x, "x * uniform(-1, 1)"]
    - {y: "x * loguniform(eps, 1)"}
examples:
  - {inputs: [[3, .inf, .nan, -2], [-4, .nan, -.inf, 0]], expect: [5, .inf, .inf, 2]}
---
op: floor_divide
summary: Python's x // y
like: remainder
reference: floor_divide
monotonic: [-.inf, .inf]  # An infinite x may give NaN.
accuracy:
  kind: correctly_rounded
  note: >-
    The floor of the correctly rounded quotient is accepted too, which is the Array API's answer where an
    operand is infinite. From 2^(p-3) up, for p significand bits, the limit is 2 x max(1, ULP).
examples:
  - {inputs: [[7, -7, 7, -7], [2, 2, -2, -2]], expect: [3, -4, -4, 3]}
  - {dtypes: [float], inputs: [[-1, 1, -0.0, 1], [.inf, .inf, 2, 0]], expect: [-1, 0, -0.0, .inf]}
  - {dtypes: [float64], inputs: [[1], [0.1]], expect: [9]}
  # From MindSpore's operator tests (see docs/specs.md).
  - {inputs: [5, 2], expect: 2}
  - {inputs: [3, [[1, 2], [2, 2]]], expect: [[3, 1], [1, 1]]}
---
op: multiply
summary: x * y
family: arithmetic
signature: {inputs: [x, y]}
dtypes: [integer, float, complex]
shape: broadcast
monotonic: true
accuracy: {kind: correctly_rounded, norm_ulp: 3}
edges:
  integer:
    - {y: [max / x, min / x, 2 ** 24 / x, 2 ** 53 / x]}
  float:
    - {y: [max / x, tiny / x, 1 / x, "tiny / x * loguniform(eps / 4, 1)"]}
    # Products with one bit too many, which are ties.
    - {x: [1.5, 3, 5, -7], y: "integers(1 / eps, 2 / eps)"}
examples:
  - {dtypes: [float], inputs: [[-0.0, 0, -2], [3, .inf, 0]], expect: [-0.0, .nan, -0.0]}
  - {inputs: [[1+2j], [3-1j]], expect: [5+5j]}
  # From MindSpore's operator tests (see docs/specs.md).
  - {inputs: [5, 2], expect: 10}
  - {inputs: [3, [[4, -2], [2, 17]]], expect: [[12, -6], [6, 51]]}
---
op: negative
summary: -x
family: arithmetic
signature: {inputs: [x]}
dtypes: [integer, float, complex]
shape: broadcast
monotonic: true
accuracy: exact
examples:
  - {dtypes: [signed, float], inputs: [[1, -2, 0]], expect: [-1, 2, -0.0]}
  - {dtypes: [int8], inputs: [[-128]], expect: [-128]}
  - {dtypes: [uint8], inputs: [[1]], expect: [255]}
  - {dtypes: [unsigned], inputs: [[0]], expect: [0]}
  - {inputs: [[1-2j]], expect: [-1+2j]}
---
op: pow
summary: x raised to the power y
family: arithmetic
signature: {inputs: [x, y]}
dtypes: [integer, float]
shape: broadcast
domain:
  signed: y >= 0
accuracy:
  kind: ulp
  ulp: 4.5  # CUDA documents 4 ULP from the rounded result; OpenCL allows 16
  special: x == 0 or y == 0 or x == 1 or isinf(x) or isinf(y)  # C99 Annex F
  # The fast form is exp2(y * log2(x)).
  extra: {approx_math: "size * (exp(abs(y) * (2 ** -22 + 4 * ulp(log2(abs(x))))) - 1)"}
edges:
  integer:
    - {x: "integers(-12, 12)", y: "integers(0, 70)"}
    - {y: [31, 32, 33, 63, 64, 65, 127, 256, max, "integers(0, 8)"]}
    - {x: [-1, 0, 1, 2, 3]}
  float:
    # Results beside the overflow and underflow thresholds, and anywhere between.
    - x: ["loguniform(1.01, 1000)", "loguniform(0.001, 0.99)", "1 + loguniform(eps, 0.01)", "loguniform(tiny * eps, max)"]
      y: [log(max) / log(x), log(tiny) / log(x), "uniform(log(tiny * eps), log(max)) / log(x)"]
    # A negative base needs a whole exponent, whose parity gives the sign.
    - {x: "-loguniform(0.1, 10)", y: "integers(-40, 40)"}
    - {x: [-1, -1 - eps, eps - 1, -0.0, -inf], y: ["floor(loguniform(1, 8 / eps))", "-floor(loguniform(1, 8 / eps))"]}
    - {x: [2, 10, 0.5, e], y: ["integers(-40, 40)", "uniform(-40, 40)"]}
    - {y: [0.5, -0.5, 1 / 3, 0.25, 1.5, 2, 3, 4, -1, -2, -3]}
examples:
  - {dtypes: [float], inputs: [[-.inf, -0.0, .nan, 1, -8], [0.5, 0.5, 0, .nan, 0.5]], expect: [.inf, 0, 1, 1, .nan]}
  - {dtypes: [int64, uint64], inputs: [[3, 0], [39, 0]], expect: [4052555153018976267, 1]}
  # From MindSpore's operator tests (see docs/specs.md).
  - {inputs: [5, 2], expect: 25}
  - {inputs: [3, [[2, 2], [2, 2]]], expect: [[9, 9], [9, 9]]}
---
op: reciprocal
summary: 1 / x
family: arithmetic
signature: {inputs: [x]}
dtypes: [float, complex]
shape: broadcast
monotonic: true
accuracy: {kind: correctly_rounded, norm_ulp: 6, wider: {fused: 2.5, approx_math: 2.5}}
edges:
  float:
    - {x: [1 / max, 1 / tiny, "max * uniform(-1, 1)", "tiny * uniform(-1, 1)", "2 - eps * integers(1, 64)"]}
examples:
  - {inputs: [[2, -4, 0.125]], expect: [0.5, -0.25, 8]}
  - {dtypes: [float], inputs: [[0, -0.0, -.inf]], expect: [.inf, -.inf, -0.0]}
  - {inputs: [[1+1j]], expect: [0.5-0.5j]}
---
op: remainder
summary: Python's x % y, which has the sign of y even when it is zero
family: arithmetic
signature: {inputs: [x, y]}
dtypes: [integer, float]
shape: broadcast
domain:
  integer: y != 0
  signed: x != min or y != -1
accuracy: correctly_rounded
edges:
  all:
    # Whole quotients and their neighbours, small and past the significand.
    - {x: ["y * integers(-20, 20)", "y * floor(loguniform(1, 2 ** (precision + 4)))", -y]}
    - {y: ["integers(-10, 10)", "2 ** integers(0, precision)"]}
  float:
    - {y: [0.1, -0.1, 0.3, 1 / 3, pi], x: ["integers(-100, 100)", "y * integers(-100, 100)"]}
    - {x: ["y * eps * uniform(-1, 1)", "tiny * uniform(-2, 2)"]}
examples:
  - {dtypes: [signed, float], inputs: [[7, -7, 7, -7, 6], [3, 3, -3, -3, -3]], expect: [1, 2, -2, -1, -0.0]}
  - {dtypes: [float], inputs: [[1, -1, .inf, 1], [.inf, .inf, 1, 0]], expect: [1, .inf, .nan, .nan]}
  - {dtypes: [float64], inputs: [[1.0e+17], [3]], expect: [1]}
  # From MindSpore's operator tests (see docs/specs.md).
  - {inputs: [5, 2], expect: 1}
  - {inputs: [3, [[2, -2], [2, -2]]], expect: [[1, -1], [1, -1]]}
---
op: sqrt
summary: the square root of x; for complex x, the one whose real part is not negative
family: arithmetic
signature: {inputs: [x]}
dtypes: [float, complex]
shape: broadcast
monotonic: true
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
---
op: square
summary: x * x
family: arithmetic
signature: {inputs: [x]}
dtypes: [integer, float, complex]
shape: broadcast
monotonic: true
accuracy: {kind: correctly_rounded, norm_ulp: 3}
edges:
  integer:
    - {x: [sqrt(max), -sqrt(max), 4097, 94906267]}
  float:
    - {x: [sqrt(max), sqrt(tiny), sqrt(tiny) * sqrt(eps / 2), "sqrt(tiny) * loguniform(sqrt(eps) / 4, 2)"]}
    # Squares with one bit too many, which are ties.
    - {x: "integers(sqrt(2 / eps), sqrt(4 / eps))"}
examples:
  - {inputs: [[1+2j]], expect: [-3+4j]}
  # From MindSpore's operator tests (see docs/specs.md).
  - {inputs: [[1, 2, 3]], expect: [1, 4, 9]}
---
op: subtract
summary: x - y
like: add
reference: subtract
monotonic: true
edges:
  integer:
    - {y: [x - max, x - min, x]}
  float:
    - {y: [x, -x]}
    - {y: ["2 ** floor(log2(abs(x))) * eps / 2", "-2 ** floor(log2(abs(x))) * eps / 2"]}
    - {x: "max * uniform(0.5, 1)", y: [max - x, x - max]}
    - {x: "tiny * uniform(-4, 4)", y: "tiny * uniform(-4, 4)"}
examples:
  - {dtypes: [float], inputs: [[-0.0, 0, 1], [0, 0, 1]], expect: [-0.0, 0, 0]}
  - {dtypes: [uint8], inputs: [[0], 1], expect: [255]}
  # From MindSpore's operator tests (see docs/specs.md).
  - {inputs: [5, 2], expect: 3}
  - {inputs: [3, [[4, -2], [2, 17]]], expect: [[-1, 5], [1, -14]]}
