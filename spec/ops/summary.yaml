op: scalar_summary
summary: records a scalar under the tag "scalar"
family: summary
operands: {x: [], step: {form: number, dtype: int64, below: 100000}}
dtypes: [integer, float]
effort: 0.25
formula: scalar_summary("scalar", x, step)
---
op: image_summary
summary: records a batch of images under the tag "image"
like: scalar_summary
operands: {x: [batch, channels, height, width], step: {form: number, dtype: int64, below: 100000}}
formula: image_summary("image", x, step)
---
op: tensor_summary
summary: records a tensor under the tag "tensor"
like: scalar_summary
operands: {x: [...], step: {form: number, dtype: int64, below: 100000}}
formula: tensor_summary("tensor", x, step)
---
op: histogram_summary
summary: records a histogram of finite values under the tag "histogram"
like: tensor_summary
formula: histogram_summary("histogram", x, step)
domain:
  float: abs(x) < 1e30
---
op: summary_steps
summary: all four summaries over several steps, each holding what the variable held at that point
like: histogram_summary
operands:
  x: [batch, channels, height, width]
  steps: {shape: [], dtype: int32, below: 4}
formula: |
  step = 0
  while step < steps:
      image_summary("image", x, step)
      tensor_summary("tensor", x, step)
      x += 1
      histogram_summary("histogram", x, step)
      scalar_summary("scalar", x[0][0][0][0], step)
      step += 1
  return x[0][0][0][0]
examples:
  # From MindSpore's operator tests (see docs/specs.md).
  - {inputs: [[[[[0]]]], 2], expect: 2}
