op: csr_make
summary: a CSR matrix from (indptr, indices, values, shape)
family: csr
operands: {a: {form: csr, shape: [rows, columns]}}
dtypes: [integer, float]
effort: 0.25
formula: return a
examples:
  # From MindSpore's operator tests (see docs/specs.md).
  - {inputs: [[0, 1, 2], [0, 1], [1, 2], [2, 6]], expect: [[0, 1, 2], [0, 1], [1, 2], [2, 6]]}
---
op: csr_copy
summary: a CSR matrix from another
like: csr_make
formula: csr_copy(a)
examples:
  # From MindSpore's operator tests (see docs/specs.md).
  - {inputs: [[0, 1, 2], [0, 1], [1, 2], [2, 6]], expect: [[0, 1, 2], [0, 1], [1, 2], [2, 6]]}
---
op: csr_attributes
summary: the four attributes of a CSR matrix come back exactly
like: csr_make
formula: return a.indptr, a.indices, a.values, a.shape
examples:
  # From MindSpore's operator tests (see docs/specs.md).
  - {inputs: [[0, 1, 2], [0, 1], [1, 2], [2, 6]], expect: [[0, 1, 2], [0, 1], [1, 2], [2, 6]]}
---
op: csr_arithmetic
summary: arithmetic on the values keeps the structure, zeros included
like: csr_make
operands: {a: {form: csr, shape: [rows, columns]}, scale: number, offset: number}
formula: csr_make(a.indptr, a.indices, a.values * scale + offset, a.shape)
---
op: csr_while
summary: adds 2 to the values, then doubles them inside a loop
like: csr_make
operands:
  stop: {shape: [], dtype: int32, below: 12}
  start: {shape: [], dtype: int32, below: 3}
  a: {form: csr, shape: [rows, columns]}
formula: |
  a = csr_make(a.indptr, a.indices, a.values + 2, a.shape)
  while stop > start:
      a = csr_make(a.indptr, a.indices, a.values * 2, a.shape)
      start = start + 1
  return a
examples:
  # From MindSpore's operator tests (see docs/specs.md).
  - {inputs: [3, 0, [0, 1, 2], [0, 1], [1, 2], [2, 6]], expect: [[0, 1, 2], [0, 1], [24, 32], [2, 6]]}
---
op: csr_if
summary: a branch that chooses between CSR matrices of different structure
like: csr_make
operands: {choice: {shape: [], dtype: int32, below: 2}, a: csr, b: csr}
formula: |
  if choice > 0:
      a = csr_make(b.indptr, b.indices, -b.values, b.shape)
  return a
---
op: csr_to_dense
summary: the dense matrix, with +0 where there is no entry
like: csr_make
effort: 1
formula: csr_to_dense(a)
examples:
  - {inputs: [[0, 0, 2], [0, 2], [1, 2], [2, 3]], expect: [[0, 0, 0], [1, 0, 2]]}
---
op: csr_from_dense
summary: an entry for each element that is not a zero
like: csr_make
effort: 1
operands: {x: [rows, columns]}
formula: csr_from_dense(x)
examples:
  - {inputs: [[[0, 0, 0], [1, 0, 2]]], expect: [[0, 0, 2], [0, 2], [1, 2], [2, 3]]}
---
op: csr_matvec
summary: a CSR matrix times a vector; elements of x that no entry meets do not count
like: csr_make
effort: 1
operands: {a: {form: csr, shape: [rows, columns]}, x: [columns]}
formula: csr_matvec(a, x)
examples:
  - {inputs: [[0, 0, 2], [0, 2], [1, 2], [2, 3], [3, 4, 5]], expect: [0, 13]}
---
op: csr_sum
summary: the sum of a CSR matrix's entries, in all, by column (axis 0) or by row (axis 1)
like: csr_make
effort: 1
signature: {attrs: {axis: {default: null, values: [0, 1]}}}
formula: csr_sum(a, axis)
examples:
  - {inputs: [[0, 0, 2], [0, 2], [1, 2], [2, 3]], expect: 3}
  - {attrs: {axis: 0}, inputs: [[0, 0, 2], [0, 2], [1, 2], [2, 3]], expect: [1, 0, 2]}
