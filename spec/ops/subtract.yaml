op: subtract
summary: x - y
like: add
reference: subtract
edges:
  integer:
    - {y: [x - max, x - min, x]}
  float:
    - {y: [x, -x]}
    - {y: ["2 ** floor(log2(abs(x))) * eps / 2", "-2 ** floor(log2(abs(x))) * eps / 2"]}
    - {x: "max * uniform(0.5, 1)", y: [max - x, x - max]}
    - {x: "tiny * uniform(-4, 4)", y: "tiny * uniform(-4, 4)"}
examples:
  - {dtypes: [float], inputs: [[-0.0, 0, 1], [0, 0, 1]], expect: [-0.0, 0, 0]}
  - {dtypes: [uint8], inputs: [[0], 1], expect: [255]}
  # From MindSpore's operator tests (see docs/specs.md).
  - {inputs: [5, 2], expect: 3}
  - {inputs: [3, [[4, -2], [2, 17]]], expect: [[-1, 5], [1, -14]]}
