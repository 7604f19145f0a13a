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
  flooring: return x // 2, x % 2, x // 1, x % 1, (x * 2) // 2, x // 4, x % 8, x // 3, x // 2 // 3
  negative_divisors: return x // -2, x % -4, x * -1, x + -1
  folding: return x * 3 * 0.1, x + 0.1 + 0.2, x / 3 / 7, x * 0.5 * 2, x * 4 / 4, x / 0.1
  negating: return -x + -y, -x - y, -x * y, -(-x), x + -y, -x < 0, -x < -y
  commuting: return x - y, y - x, x < y, y < x, x * y - y, y - x * y
  selecting: return where(y > 0, x + y, 0), (y > 0) * x, where(x < 0, -x, x), where(x != x, y, x), where(x < 1, 1, x)
  converting: return x.astype(float16).astype(float32), x.astype(float32) + 1, (x != 0).astype(dtype)
  comparing: return x == x, not x < y, x + 1 > x, x - y > 0, where(x > y, x, y), where(x == 0, 0, x)
---
op: rearranging
summary: indexing, reshaping, transposing and joining, alone and merged with arithmetic
family: composite
operands:
  x: [i, j, k]
  y: [k, j]
  ids: {shape: [count], below: j}
dtypes: [integer, float]
effort: 0.25
formula:
  slicing: return x[::-1, 1:, ::2], x[..., -2:][..., ::-1] + 1, x[:, ids] * 2, x[:, None, :, :k // 2]
  transposing: return x + y.T, transpose(x, (1, 2, 0)) - 1, reshape(x.T, (k * j, i)), sum(x.mT * y, axis=1)
  joining: return concat([x, x + 1], axis=1)[:, 1:], concat([y.T, reshape(x, (i * j, k))]) * 3
