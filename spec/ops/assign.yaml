op: assign
summary: writes value into ref
family: assign
signature: {inputs: [ref, value]}
dtypes: [all]
shape: same_or_scalar
mutates: ref
accuracy: exact
examples:
  - {inputs: [[0, 1, 0], 1], expect: [1, 1, 1]}
  # From MindSpore's operator tests (see docs/specs.md).
  - inputs: [[[0, 0, 0], [0, 0, 0], [0, 0, 0]], [[1, 1, 1], [1, 1, 1], [1, 1, 1]]]
    expect: [[1, 1, 1], [1, 1, 1], [1, 1, 1]]
  - dtypes: [float]
    inputs:
      - [[0.4, 0.5, 0.5], [0.6, 0.7, 0.8], [0.1, 0.2, 0.3]]
      - [[0.1, 0.2, 0.3], [0.4, 0.5, 0.5], [0.6, 0.7, 0.8]]
    expect: [[0.1, 0.2, 0.3], [0.4, 0.5, 0.5], [0.6, 0.7, 0.8]]
---
op: assign_add
summary: ref += value, in place
like: add
family: assign
signature: {inputs: [ref, value]}
dtypes: [integer, float, complex]
shape: same_or_scalar
mutates: ref
examples:
  # From MindSpore's operator tests (see docs/specs.md).
  - {inputs: [1, 2], expect: 3}
  - {inputs: [5, 2], expect: 7}
  - {inputs: [[[4, -2], [2, 17]], [[2, 2], [3, 3]]], expect: [[6, 0], [5, 20]]}
  - {inputs: [[[4, -2], [2, 17]], 3], expect: [[7, 1], [5, 20]]}
---
op: assign_div
summary: ref /= value, in place
like: divide
family: assign
signature: {inputs: [ref, value]}
dtypes: [float]
shape: same_or_scalar
mutates: ref
examples:
  # From MindSpore's operator tests (see docs/specs.md).
  - {inputs: [5, 2], expect: 2.5}
  - {inputs: [[[4, -2], [6, 15]], [[2, 2], [3, 3]]], expect: [[2, -1], [2, 5]]}
  - {inputs: [[[9, -3], [6, 15]], 3], expect: [[3, -1], [2, 5]]}
---
op: assign_floordiv
summary: ref //= value, in place
like: floor_divide
family: assign
signature: {inputs: [ref, value]}
dtypes: [integer, float]
shape: same_or_scalar
mutates: ref
examples:
  # From MindSpore's operator tests (see docs/specs.md).
  - {inputs: [5, 2], expect: 2}
  - {inputs: [[[4, -2], [6, 6]], [[2, 2], [3, 3]]], expect: [[2, -1], [2, 2]]}
  - {inputs: [[[9, -3], [15, 9]], 3], expect: [[3, -1], [5, 3]]}
---
op: assign_mod
summary: ref %= value, in place
like: remainder
family: assign
signature: {inputs: [ref, value]}
dtypes: [integer, float]
shape: same_or_scalar
mutates: ref
examples:
  # From MindSpore's operator tests (see docs/specs.md).
  - {inputs: [5, 2], expect: 1}
  - {inputs: [[[4, -2], [6, 15]], [[2, 2], [3, 3]]], expect: [[0, 0], [0, 0]]}
  - {inputs: [[[9, -3], [7, 15]], 3], expect: [[0, 0], [1, 0]]}
---
op: assign_mul
summary: ref *= value, in place
like: multiply
family: assign
signature: {inputs: [ref, value]}
dtypes: [integer, float]
shape: same_or_scalar
mutates: ref
examples:
  # From MindSpore's operator tests (see docs/specs.md).
  - {inputs: [5, 2], expect: 10}
  - {inputs: [[[4, -2], [2, 17]], [[2, 2], [3, 3]]], expect: [[8, -4], [6, 51]]}
  - {inputs: [[[4, -2], [2, 17]], 3], expect: [[12, -6], [6, 51]]}
---
op: assign_pow
summary: ref **= value, in place
like: pow
family: assign
signature: {inputs: [ref, value]}
dtypes: [integer, float]
shape: same_or_scalar
mutates: ref
examples:
  # From MindSpore's operator tests (see docs/specs.md).
  - {inputs: [5, 2], expect: 25}
  - {inputs: [[[4, -2], [6, 5]], [[2, 2], [3, 3]]], expect: [[16, 4], [216, 125]]}
  - {inputs: [[[9, -3], [7, 5]], 3], expect: [[729, -27], [343, 125]]}
---
op: assign_sub
summary: ref -= value, in place
like: subtract
family: assign
signature: {inputs: [ref, value]}
dtypes: [integer, float, complex]
shape: same_or_scalar
mutates: ref
examples:
  # From MindSpore's operator tests (see docs/specs.md).
  - {inputs: [3, 2], expect: 1}
  - {inputs: [5, 2], expect: 3}
  - {inputs: [[[4, -2], [2, 17]], [[2, 2], [3, 3]]], expect: [[2, -4], [-1, 14]]}
  - {inputs: [[[4, -2], [2, 17]], 3], expect: [[1, -5], [-1, 14]]}
