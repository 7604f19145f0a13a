op: add
summary: x + y
family: arithmetic
signature: {inputs: [x, y]}
dtypes: [integer, float, complex]
shape: broadcast
accuracy: correctly_rounded
edges:
  integer:
    - {y: [max - x, min - x, -x]}
  float:
    - {y: [x, -x]}
    # Half an ULP of x: a tie, whose neighbours show a result that was rounded twice.
    - {y: ["2 ** floor(log2(abs(x))) * eps / 2", "-2 ** floor(log2(abs(x))) * eps / 2"]}
    - {x: "max * uniform(0.5, 1)", y: [max - x, x - max]}
    - {x: "tiny * uniform(-4, 4)", y: "tiny * uniform(-4, 4)"}
examples:
  - {inputs: [[[1], [2]], [10, 20]], expect: [[11, 21], [12, 22]]}
  - {dtypes: [float], inputs: [[-0.0, -0.0, .inf], [-0.0, 0, -.inf]], expect: [-0.0, 0, .nan]}
  - {dtypes: [int8], inputs: [[127], 1], expect: [-128]}
  # From MindSpore's operator tests (see docs/specs.md).
  - {inputs: [5, 2], expect: 7}
  - {inputs: [3, [[4, -2], [2, 17]]], expect: [[7, 1], [5, 20]]}
