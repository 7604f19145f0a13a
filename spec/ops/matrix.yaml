op: matmul
summary: the matrix product of x and y, in their dtype; 0 where the inner dimension is empty
family: matrix
signature: {inputs: [x, y]}
dtypes: [integer, float]
shape: matmul
combine: plus
accuracy: {kind: any_order, accumulator: float32}
examples:
  - {inputs: [[[1, 2], [3, 4]], [[5, 6], [7, 8]]], expect: [[19, 22], [43, 50]]}
  - {inputs: [[1, 2], [3, 4]], expect: 11}
  - {inputs: [[[], []], []], expect: [0, 0]}
  - {inputs: [[0, 1], [.inf, 1]], expect: .nan}
  - {dtypes: [float16], inputs: [[2048, 1, 1], [1, 1, 1]], expect: 2050}
