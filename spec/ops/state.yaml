op: assign_then_read
summary: each assign op, between two reads of its target
family: state
operands: {ref: [...], value: [...]}
dtypes: [bool, integer, float]
effort: 0.25
formula:
  assign: before = identity(ref); assign(ref, value); return before, identity(ref)
  add: before = identity(ref); assign_add(ref, value); return before, identity(ref)
  sub: before = identity(ref); assign_sub(ref, value); return before, identity(ref)
  mul: before = identity(ref); assign_mul(ref, value); return before, identity(ref)
  div: before = identity(ref); assign_div(ref, value); return before, identity(ref)
  mod: before = identity(ref); assign_mod(ref, value); return before, identity(ref)
  pow: before = identity(ref); assign_pow(ref, value); return before, identity(ref)
  floordiv: before = identity(ref); assign_floordiv(ref, value); return before, identity(ref)
examples:
  # From MindSpore's operator tests (see docs/specs.md).
  - {inputs: [[[0, 0], [0, 0]], [[1, 1], [1, 1]]], expect: [[[0, 0], [0, 0]], [[1, 1], [1, 1]]]}
  - {attrs: {variant: add}, inputs: [1, 2], expect: [1, 3]}
  - {attrs: {variant: sub}, inputs: [3, 2], expect: [3, 1]}
---
op: scatter_then_read
summary: each scatter on axis 0, between two reads of its target
family: state
operands:
  ref: [rows, ...]
  indices: {shape: [i, j], below: rows}
  updates: [i, j, ...]
dtypes: [bool, integer, float]
effort: 0.25
formula:
  update: before = identity(ref); scatter_update(ref, indices, updates); return before, identity(ref)
  add: before = identity(ref); scatter_add(ref, indices, updates); return before, identity(ref)
  sub: before = identity(ref); scatter_sub(ref, indices, updates); return before, identity(ref)
  mul: before = identity(ref); scatter_mul(ref, indices, updates); return before, identity(ref)
  div: before = identity(ref); scatter_div(ref, indices, updates); return before, identity(ref)
  max: before = identity(ref); scatter_max(ref, indices, updates); return before, identity(ref)
  min: before = identity(ref); scatter_min(ref, indices, updates); return before, identity(ref)
examples:
  - {attrs: {variant: add}, inputs: [[0, 0], [[0, 1], [1, 1]], [[1, 1], [1, 1]]], expect: [[0, 0], [1, 3]]}
---
op: scatter_nd_then_read
summary: each scatter by coordinates, between two reads of its target
family: state
operands:
  ref: [rows, columns, ...]
  indices: {shape: [count, 2], below: [rows, columns]}
  updates: [count, ...]
dtypes: [bool, integer, float]
effort: 0.25
formula:
  update: before = identity(ref); scatter_nd_update(ref, indices, updates); return before, identity(ref)
  add: before = identity(ref); scatter_nd_add(ref, indices, updates); return before, identity(ref)
  sub: before = identity(ref); scatter_nd_sub(ref, indices, updates); return before, identity(ref)
  non_aliasing_add: return scatter_non_aliasing_add(ref, indices, updates), identity(ref)
---
op: write_order
summary: reads and writes of variables take effect in program order
family: state
operands: {v: [n, ...], w: [n, ...], x: [n, ...]}
dtypes: [integer, float]
effort: 0.25
formula:
  unused_write: assign_add(v, x); assign(w, x); return x + x
  only_writes: v += x; w -= v
  read_then_overwrite: old = v + x; assign(v, w); return old, v + x
  overwritten_twice: assign(v, x); seen = v * w; assign(v, w); return seen
  swap: kept = identity(v); assign(v, w); assign(w, kept)
  sum_then_write: total = sum(v); v += x; return total, sum(v), v
  slice_then_write: first = v[:1]; v += v[::-1]; return first
  write_to_a_result: t = v + x; u = t * w; t -= w; return t, u
