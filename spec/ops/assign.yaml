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
