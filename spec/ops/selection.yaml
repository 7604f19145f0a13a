op: maximum
summary: the larger of x and y; NaN if either is one
like: less
reference: maximum
family: selection
result: {}
monotonic: true
accuracy: {kind: exact, note: Either zero wins a tie.}
examples:
  - {inputs: [[1, 3], 2], expect: [2, 3]}
  - {inputs: [[.nan, 1], [1, .nan]], expect: [.nan, .nan]}
---
op: minimum
summary: the smaller of x and y; NaN if either is one
like: maximum
reference: minimum
monotonic: true
examples:
  - {inputs: [[1, 3], 2], expect: [1, 2]}
  - {inputs: [[.nan, 1], [1, .nan]], expect: [.nan, .nan]}
---
op: clip
summary: x, moved into the range from low to high; NaN if any of them is one
family: selection
signature: {inputs: [x, low, high]}
dtypes: [integer, float]
monotonic: true
domain:
  all: not low > high
accuracy: {kind: exact, note: Either zero wins a tie.}
edges:
  all:
    - {low: [x, min], high: [x, max]}
    - {low: [0, "integers(0, 6)"], high: [low, low + 6, max]}
  float:
    - {low: [-inf, nan, "-abs(low)"], high: [inf, nan, "abs(high)"]}
examples:
  - {inputs: [[1, 3, 9], 2, 4], expect: [2, 3, 4]}
  - {inputs: [[.nan, 1, 1], [0, .nan, 0], [2, 2, .nan]], expect: [.nan, .nan, .nan]}
---
op: where
summary: x where the condition holds, and y elsewhere
family: selection
signature: {inputs: [condition, x, y]}
operands: {condition: {dtype: bool}}
dtypes: [all]
accuracy: exact
edges:
  # The value that is not chosen must not leak, as it does through c * x + (1 - c) * y.
  float:
    - {x: [nan, inf, -0.0]}
    - {y: [nan, -inf, -0.0]}
examples:
  - {inputs: [[[1], [0]], [1, 0], 0], expect: [[1, 0], [0, 0]]}
  - {inputs: [[1, 0], [-0.0, .nan], [.inf, 2]], expect: [-0.0, 2]}
