op: augmented_tensor_tensor
summary: x op= y writes into x, except that integer /= rebinds the name
family: augmented
operands: {x: [...], y: [...]}
dtypes: [integer, float]
effort: 0.25
formula:
  add: x += y; return x
  sub: x -= y; return x
  mul: x *= y; return x
  div: x /= y; return x
  mod: x %= y; return x
  pow: x **= y; return x
  floordiv: x //= y; return x
examples:
  # From MindSpore's operator tests (see docs/specs.md).
  - {attrs: {variant: add}, inputs: [[[4, -2], [2, 17]], [[2, 2], [3, 3]]], expect: [[6, 0], [5, 20]]}
  - {attrs: {variant: sub}, inputs: [[[4, -2], [2, 17]], [[2, 2], [3, 3]]], expect: [[2, -4], [-1, 14]]}
  - {attrs: {variant: mul}, inputs: [[[4, -2], [2, 17]], [[2, 2], [3, 3]]], expect: [[8, -4], [6, 51]]}
  - {attrs: {variant: div}, inputs: [[[4, -2], [6, 15]], [[2, 2], [3, 3]]], expect: [[2, -1], [2, 5]]}
  - {attrs: {variant: mod}, inputs: [[[4, -2], [6, 15]], [[2, 2], [3, 3]]], expect: [[0, 0], [0, 0]]}
  - {attrs: {variant: pow}, inputs: [[[4, -2], [6, 5]], [[2, 2], [3, 3]]], expect: [[16, 4], [216, 125]]}
  - {attrs: {variant: floordiv}, inputs: [[[4, -2], [6, 6]], [[2, 2], [3, 3]]], expect: [[2, -1], [2, 2]]}
---
op: augmented_tensor_number
summary: x op= y for a Python number y
like: augmented_tensor_tensor
operands: {x: [...], y: number}
examples:
  # From MindSpore's operator tests (see docs/specs.md).
  - {attrs: {variant: add}, inputs: [[[4, -2], [2, 17]], 3], expect: [[7, 1], [5, 20]]}
  - {attrs: {variant: sub}, inputs: [[[4, -2], [2, 17]], 3], expect: [[1, -5], [-1, 14]]}
  - {attrs: {variant: mul}, inputs: [[[4, -2], [2, 17]], 3], expect: [[12, -6], [6, 51]]}
  - {attrs: {variant: div}, inputs: [[[9, -3], [6, 15]], 3], expect: [[3, -1], [2, 5]]}
  - {attrs: {variant: mod}, inputs: [[[9, -3], [7, 15]], 3], expect: [[0, 0], [1, 0]]}
  - {attrs: {variant: pow}, inputs: [[[9, -3], [7, 5]], 3], expect: [[729, -27], [343, 125]]}
  - {attrs: {variant: floordiv}, inputs: [[[9, -3], [15, 9]], 3], expect: [[3, -1], [5, 3]]}
---
op: augmented_number_tensor
summary: x op= y for a Python number x rebinds the name, and leaves y alone
like: augmented_tensor_tensor
operands: {x: number, y: [...]}
examples:
  # From MindSpore's operator tests (see docs/specs.md).
  - {attrs: {variant: add}, inputs: [3, [[4, -2], [2, 17]]], expect: [[7, 1], [5, 20]]}
  - {attrs: {variant: sub}, inputs: [3, [[4, -2], [2, 17]]], expect: [[-1, 5], [1, -14]]}
  - {attrs: {variant: mul}, inputs: [3, [[4, -2], [2, 17]]], expect: [[12, -6], [6, 51]]}
  - {attrs: {variant: div}, inputs: [3, [[2, -2], [2, -2]]], expect: [[1.5, -1.5], [1.5, -1.5]]}
  - {attrs: {variant: mod}, inputs: [3, [[2, -2], [2, -2]]], expect: [[1, -1], [1, -1]]}
  - {attrs: {variant: pow}, inputs: [3, [[2, 2], [2, 2]]], expect: [[9, 9], [9, 9]]}
  - {attrs: {variant: floordiv}, inputs: [3, [[1, 2], [2, 2]]], expect: [[3, 1], [1, 1]]}
---
op: augmented_number_number
summary: x op= y on Python numbers follows Python, within 64 bits
like: augmented_tensor_tensor
operands: {x: number, y: number}
dtypes: [int64, float64]
examples:
  # From MindSpore's operator tests (see docs/specs.md).
  - {attrs: {variant: add}, inputs: [5, 2], expect: 7}
  - {attrs: {variant: sub}, inputs: [5, 2], expect: 3}
  - {attrs: {variant: mul}, inputs: [5, 2], expect: 10}
  - {attrs: {variant: div}, inputs: [5, 2], expect: 2.5}
  - {attrs: {variant: mod}, inputs: [5, 2], expect: 1}
  - {attrs: {variant: pow}, inputs: [5, 2], expect: 25}
  - {attrs: {variant: floordiv}, inputs: [5, 2], expect: 2}
---
op: augmented_tuple
summary: x += y joins two tuples
family: augmented
operands: {x: tuple, y: tuple}
dtypes: [int64, float64]
effort: 0.25
formula: x += y; return x
examples:
  # From MindSpore's operator tests (see docs/specs.md).
  - {inputs: [[1, 2, 3, 4], [2, 3, 4, 5, 6]], expect: [1, 2, 3, 4, 2, 3, 4, 5, 6]}
---
op: augmented_string
summary: x += y joins two strings, whose code points are the cell's dtype
like: augmented_tuple
operands: {x: string, y: string}
dtypes: [uint32]
examples:
  # From MindSpore's operator tests (see docs/specs.md).
  - {inputs: [string111, string222], expect: string111string222}
