op: fused_sum_chain
summary: an elementwise chain, summed and added back to every element
family: composite
operands: {x: [...], y: [...], z: [...]}
dtypes: [integer, float]
formula: |
  t = y + (x - y) * x
  return (z + 1) + sum(t + t)
examples:
  - {inputs: [[2, 3], [1, 2], [0, 10]], expect: [17, 27]}
---
op: fused_sqrt_chain
summary: a short elementwise chain through a square root
family: composite
operands: {x: [...], y: [...]}
dtypes: [float]
formula: -(y + sqrt(x))
edges:
  float:
    - {y: ["-sqrt(abs(x))", "sqrt(abs(x))"]}
examples:
  - {inputs: [[0, 4], [0, 0]], expect: [-0.0, -2]}
---
op: tempting_rewrites
summary: expressions that algebra would simplify, and floats and wrapping integers do not
family: composite
operands: {x: [...], y: [...], s: number}
dtypes: [integer, float]
formula:
  identities: return x + 0, 0 - x, x * 0, x - x, x * 1, x - 0, x * s, x + s
  cancelling: return (x + y) - y, (x - y) + y, x - (x - y), -(x - y), -(x + y), (x + s) - s
  regrouping: return (x + y) + s, (x * y) * s, x * s + y * s, (x + 1) + 2, x * x - y * y
  dividing: return x / x, (x * y) / y, x / 3, x / s, 1 / (1 / x), (x / y) / s
  roots: return sqrt(x) * sqrt(x), sqrt(x * x), x ** 0.5, x ** 2, x ** 0, floor(x + 0.5)
  flooring: return x // 2, x % 2, x // 1, x % 1, (x * 2) // 2
  comparing: return x == x, not x < y, x + 1 > x, x - y > 0, where(x > y, x, y), where(x == 0, 0, x)
