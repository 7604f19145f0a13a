op: random_program
summary: short random programs with writes, shared subexpressions, identity constants and loops
family: random
random: true
operands:
  x: [n, ...]
  y: [n, ...]
  v: [n, ...]
  s: number
  count: {shape: [], dtype: int32, below: 5}
  ids: {shape: [n], dtype: int32, below: n}
dtypes: [integer, float]
# These come first, so that no seed leaves a kind of hazard out.
formula:
  algebra: |
    return (x + y) - y, x * s, x + 0, x * 0, x - x, -(x + y), -(x - y), (x + y) + v, x * y + x * v
  effects: |
    old = v * x
    v += y
    tensor_summary("v", v, 0)
    new = v * x
    i = 0
    while i < count:
        scatter_add(v, ids, v - x)
        i += 1
    return old, new
