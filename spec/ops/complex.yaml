op: conj
summary: the complex conjugate of x, in new memory
like: positive
reference: conj
monotonic: true
family: complex
examples:
  - {inputs: [[1+2j, 3+0j]], expect: [1-2j, 3-0j]}
  - {inputs: [3], expect: 3, dtypes: [integer, float]}
---
op: real
summary: the real part of x, in new memory
like: conj
reference: real
monotonic: true
result: {complex64: [float32], complex128: [float64]}
examples:
  - {inputs: [[1+2j]], expect: [1]}
  - {inputs: [3], expect: 3}
---
op: imag
summary: the imaginary part of x, in new memory
like: real
reference: imag
dtypes: [complex]
examples:
  - {inputs: [[1+2j, 3-0j]], expect: [2, -0.0]}
