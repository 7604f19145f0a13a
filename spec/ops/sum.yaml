op: sum
summary: the sum of x over the given axes, in x's dtype; 0 when there is nothing to add
family: reduction
signature:
  inputs: [x]
  attrs: {axis: {default: null}, keepdims: {default: false}}
dtypes: [integer, float, complex]
shape: reduce
combine: plus
accuracy: {kind: any_order, accumulator: float32}
examples:
  - {inputs: [[[1, 2, 3], [4, 5, 6]]], expect: 21}
  - {inputs: [[[1, 2, 3], [4, 5, 6]]], attrs: {axis: 0}, expect: [5, 7, 9]}
  - {inputs: [[[1, 2, 3], [4, 5, 6]]], attrs: {axis: [-1], keepdims: true}, expect: [[6], [15]]}
  - {inputs: [[]], expect: 0}
  - {dtypes: [float16], inputs: [[2048, 1, 1]], expect: 2050}
