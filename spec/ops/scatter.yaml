op: scatter_add
summary: ref[indices] += updates, in place; every duplicate applies
family: scatter
signature: {inputs: [ref, indices, updates]}
dtypes: [integer, float, complex]
shape: scatter
mutates: ref
combine: plus
accuracy: any_order
examples:
  # From MindSpore's operator tests (see docs/specs.md).
  - inputs:
      - [[0, 0, 0], [0, 0, 0]]
      - [[0, 1], [1, 1]]
      - [[[1, 1, 1], [1, 1, 1]], [[1, 1, 1], [1, 1, 1]]]
    expect: [[1, 1, 1], [3, 3, 3]]
---
op: scatter_div
summary: ref[indices] /= updates, in place; every duplicate applies, and integers truncate
family: scatter
signature: {inputs: [ref, indices, updates]}
dtypes: [integer, float]
shape: scatter
mutates: ref
combine: over
accuracy: any_order
domain:
  integer: updates != 0
  signed: ref != min or updates != -1
edges:
  all:
    - {updates: "integers(1, 127)", ref: [updates, "updates * integers(-100, 100)"]}
examples:
  - {dtypes: [signed], inputs: [[-7, 100], [0, 1, 1], [2, 3, -4]], expect: [-3, -8]}
  # From MindSpore's operator tests (see docs/specs.md).
  - inputs:
      - [[6, 6, 6], [2, 2, 2]]
      - [[0, 1]]
      - [[[2, 2, 2], [2, 2, 2]]]
    expect: [[3, 3, 3], [1, 1, 1]]
---
op: scatter_max
summary: raises ref[indices] to updates, in place; NaN propagates
family: scatter
signature: {inputs: [ref, indices, updates]}
dtypes: [integer, float]
shape: scatter
mutates: ref
combine: larger
accuracy: {kind: exact, note: A tie between zeros may give either.}
edges:
  all:
    - {updates: [ref, -ref]}
examples:
  - {inputs: [[1], [0, 0], [.nan, 0]], expect: [.nan]}
  # From MindSpore's operator tests (see docs/specs.md).
  - inputs:
      - [[1, 2, 3], [4, 5, 6]]
      - [[0, 0], [1, 1]]
      - [[[88, 88, 88], [88, 88, 88]], [[88, 88, 88], [88, 88, 88]]]
    expect: [[88, 88, 88], [88, 88, 88]]
---
op: scatter_min
summary: lowers ref[indices] to updates, in place; NaN propagates
family: scatter
signature: {inputs: [ref, indices, updates]}
dtypes: [integer, float]
shape: scatter
mutates: ref
combine: smaller
accuracy: {kind: exact, note: A tie between zeros may give either.}
edges:
  all:
    - {updates: [ref, -ref]}
examples:
  - {inputs: [[.nan, 2], [0, 1], [0, 1]], expect: [.nan, 1]}
  # From MindSpore's operator tests (see docs/specs.md).
  - inputs:
      - [[0, 1, 2], [0, 0, 0]]
      - [[0, 0], [1, 1]]
      - [[[1, 1, 1], [1, 1, 1]], [[1, 1, 1], [1, 1, 1]]]
    expect: [[0, 1, 1], [0, 0, 0]]
---
op: scatter_mul
summary: ref[indices] *= updates, in place; every duplicate applies
family: scatter
signature: {inputs: [ref, indices, updates]}
dtypes: [integer, float]
shape: scatter
mutates: ref
combine: times
accuracy: any_order
examples:
  # From MindSpore's operator tests (see docs/specs.md).
  - inputs:
      - [[1, 1, 1], [2, 2, 2]]
      - [[0, 1]]
      - [[[2, 2, 2], [2, 2, 2]]]
    expect: [[2, 2, 2], [4, 4, 4]]
---
op: scatter_nd_add
summary: scatter_add with coordinates along the last axis of indices
family: scatter
signature: {inputs: [ref, indices, updates]}
dtypes: [integer, float, complex]
shape: scatter_nd
mutates: ref
combine: plus
accuracy: any_order
examples:
  # From MindSpore's operator tests (see docs/specs.md).
  - inputs:
      - [1, 2, 3, 4, 5, 6, 7, 8]
      - [[2], [4], [1], [7]]
      - [6, 7, 8, 9]
    expect: [1, 10, 9, 4, 12, 6, 7, 17]
---
op: scatter_nd_sub
summary: scatter_sub with coordinates along the last axis of indices
family: scatter
signature: {inputs: [ref, indices, updates]}
dtypes: [integer, float, complex]
shape: scatter_nd
mutates: ref
combine: minus
accuracy: any_order
examples:
  - {inputs: [[[9, 5]], [[0, 1], [0, 1]], [1, 2]], expect: [[9, 2]]}
  # From MindSpore's operator tests (see docs/specs.md).
  - inputs:
      - [1, 2, 3, 4, 5, 6, 7, 8]
      - [[2], [4], [1], [7]]
      - [6, 7, 8, 9]
    expect: [1, -6, -3, 4, -2, 6, 7, -1]
---
op: scatter_nd_update
summary: scatter_update with coordinates along the last axis of indices
family: scatter
signature: {inputs: [ref, indices, updates]}
dtypes: [all]
shape: scatter_nd
mutates: ref
combine: last
accuracy: exact
examples:
  - {inputs: [[[0, 0]], [[0, 1], [0, 1]], [0, 1]], expect: [[0, 1]]}
  # From MindSpore's operator tests (see docs/specs.md).
  - dtypes: [float]
    inputs:
      - [[-0.1, 0.3, 3.6], [0.4, 0.5, -3.2]]
      - [[0, 0], [1, 1]]
      - [1.0, 2.2]
    expect: [[1.0, 0.3, 3.6], [0.4, 2.2, -3.2]]
---
op: scatter_non_aliasing_add
summary: scatter_nd_add into a copy; ref is unchanged
family: scatter
signature: {inputs: [ref, indices, updates]}
dtypes: [integer, float, complex]
shape: scatter_nd
combine: plus
accuracy: any_order
examples:
  # From MindSpore's operator tests (see docs/specs.md).
  - inputs:
      - [1, 2, 3, 4, 5, 6, 7, 8]
      - [[2], [4], [1], [7]]
      - [6, 7, 8, 9]
    expect: [1, 10, 9, 4, 12, 6, 7, 17]
---
op: scatter_sub
summary: ref[indices] -= updates, in place; every duplicate applies
family: scatter
signature: {inputs: [ref, indices, updates]}
dtypes: [integer, float, complex]
shape: scatter
mutates: ref
combine: minus
accuracy: any_order
examples:
  - {inputs: [[9, 5], [0, 0], [1, 2]], expect: [6, 5]}
  # From MindSpore's operator tests (see docs/specs.md).
  - inputs:
      - [[0, 0, 0], [1, 1, 1]]
      - [[0, 1]]
      - [[[1, 1, 1], [2, 2, 2]]]
    expect: [[-1, -1, -1], [-1, -1, -1]]
---
op: scatter_update
summary: ref[indices] = updates, in place; the last writer in row-major order wins
family: scatter
signature: {inputs: [ref, indices, updates]}
dtypes: [all]
shape: scatter
mutates: ref
combine: last
accuracy: exact
examples:
  - {inputs: [[0, 1], [0, 0], [0, 1]], expect: [1, 1]}
  # From MindSpore's operator tests (see docs/specs.md).
  - dtypes: [float]
    inputs:
      - [[-0.1, 0.3, 3.6], [0.4, 0.5, -3.2]]
      - [[0, 0], [1, 1]]
      - [[[1.0, 2.2, 1.0], [2.0, 1.2, 1.0]], [[2.0, 2.2, 1.0], [3.0, 1.2, 1.0]]]
    expect: [[2.0, 1.2, 1.0], [3.0, 1.2, 1.0]]
