op: softmax
summary: exp(x), scaled so that it sums to 1 along an axis
family: network
signature:
  attrs: {axis: {default: -1, values: [0, 1]}}
operands: {x: [..., n]}
dtypes: [float]
# Admits exp2(c * x - c * max) and exp(x - logsumexp(x)). Past 2^31, moving x would leave the weights open.
accuracy: {input_ulp: 2, moved_below: 2147483648}
formula: |
  p = exp(x - detach(max(x, axis=axis, keepdims=True)))
  return p / sum(p, axis=axis, keepdims=True)
edges:
  float:
    # Where exp overflows or underflows unless the maximum is subtracted, and masked positions.
    - {x: ["log(max) * uniform(0.8, 1.5)", "log(tiny) * uniform(0.8, 1.5)", "uniform(-9, 9)", -inf, min]}
examples:
  - {inputs: [[[1024, 1024], [-.inf, -1024]]], expect: [[0.5, 0.5], [0, 1]]}
---
op: log_softmax
summary: the logarithm of softmax
like: softmax
domain:
  float: x != inf
accuracy: {input_ulp: 1}  # admits x - logsumexp(x)
formula: |
  shifted = x - detach(max(x, axis=axis, keepdims=True))
  return shifted - log(sum(exp(shifted), axis=axis, keepdims=True))
examples:
  - {inputs: [[0, -1024, -.inf]], expect: [0, -1024, -.inf]}
---
op: logsumexp
summary: log(sum(exp(x))) along an axis, without overflow
like: softmax
signature:
  attrs: {axis: {default: -1, values: [0, 1]}, keepdims: {default: false, values: [true]}}
formula: |
  top = detach(max(x, axis=axis, keepdims=True))
  top = where(isinf(top), 0, top)
  total = log(sum(exp(x - top), axis=axis, keepdims=True)) + top
  return total if keepdims else take(total, 0, axis)
examples:
  - {inputs: [[[1024, 0], [-.inf, -.inf], [.inf, 1]]], expect: [1024, -.inf, .inf]}
---
op: layer_norm
summary: each row less its mean, over its standard deviation, then scaled and shifted
family: network
signature:
  attrs: {eps: {default: 1.0e-5, values: [1.0e-6, 0.01]}}
operands: {x: [..., n], weight: [n], bias: [n]}
dtypes: [float]
accuracy: {statistics: float32}
formula: |
  centred = x - mean(x, axis=-1, keepdims=True)
  return centred / sqrt(var(x, axis=-1, keepdims=True) + eps) * weight + bias
edges:
  float:
    # Rows whose variance is near eps, and rows whose squares overflow float16.
    - {x: "uniform(-0.003, 0.003)"}
    - {x: "uniform(-600, 600)"}
examples:
  - {inputs: [[1, 3], [2, 2], [0, 1]], attrs: {eps: 3}, expect: [-1, 2]}
---
op: rms_norm
summary: each row over its root mean square, then scaled
family: network
signature:
  attrs: {eps: {default: 1.0e-6, values: [1.0e-5, 0.01]}}
operands: {x: [..., n], weight: [n]}
dtypes: [float]
accuracy: {statistics: float32}
formula: x / sqrt(mean(x * x, axis=-1, keepdims=True) + eps) * weight
edges:
  float:
    - {x: "uniform(-0.003, 0.003)"}
    - {x: "uniform(-600, 600)"}
examples:
  - {inputs: [[300, -300], [1, 2]], attrs: {eps: 0}, expect: [1, -2]}
---
op: rope
summary: rotates pairs of features, taken from the two halves or from neighbours, by an angle for each position
family: network
signature:
  attrs: {interleaved: {default: false, values: [true]}}
operands: {x: [..., positions, 2 * pairs], cos: [positions, pairs], sin: [positions, pairs]}
dtypes: [float]
formula: |
  if interleaved:
      a, b = x[..., ::2, None], x[..., 1::2, None]
      cos, sin = cos[..., None], sin[..., None]
  else:
      a, b = x[..., :pairs], x[..., pairs:]
  rotated = concat([a * cos - b * sin, b * cos + a * sin], axis=-1)
  return reshape(rotated, (..., positions, 2 * pairs))
examples:
  - {inputs: [[[1, 2, 3, 4]], [[0, 1]], [[1, 0]]], expect: [[-3, 2, 1, 4]]}
  - {inputs: [[[1, 2, 3, 4]], [[0, 1]], [[1, 0]]], attrs: {interleaved: true}, expect: [[-2, 1, 3, 4]]}
---
op: linear
summary: x times the transposed weight, plus a bias
family: network
operands: {x: [..., inputs], weight: [outputs, inputs], bias: {shape: [outputs], default: 0}}
dtypes: [float]
accuracy: {any_zero_sign: true}  # a kernel with no bias adds no +0 to a sum of -0
formula: x @ weight.T + bias
examples:
  - {inputs: [[[1, 2]], [[1, 0], [1, 1], [0, -1]], [10, 20, 30]], expect: [[11, 23, 28]]}
---
op: batch_norm
summary: normalises each channel by its running statistics or, in training, by its own, which then update those
family: network
signature:
  attrs:
    training: {default: false, values: [true]}
    momentum: {default: 0.1, values: [0.75]}
    eps: {default: 1.0e-5, values: [0.001]}
operands:
  x: [batch, channels, ...]
  running_mean: [channels]
  running_var: [channels]
  weight: {shape: [channels], default: 1}
  bias: {shape: [channels], default: 0}
dtypes: [float]
domain:
  # Past these, a kernel that folds them into one scale and shift leaves the range elsewhere than the formula does.
  float: [abs(running_mean) <= 1e12, 0 <= running_var <= 1e24, weight == 0 or 1e-12 <= abs(weight) <= 1e12, abs(bias) <= 1e30]
# Admits x * scale + shift, with the mean and the bias folded into the shift, as PyTorch computes it.
accuracy: {statistics: float32, input_ulp: 2, any_zero_sign: true}
formula: |
  flat = reshape(x, (batch, channels, -1))
  centre, spread = running_mean, running_var
  if training:
      centre, spread = mean(flat, axis=(0, 2)), var(flat, axis=(0, 2))
      assign(running_mean, (1 - momentum) * running_mean + momentum * centre)
      assign(running_var, (1 - momentum) * running_var + momentum * var(flat, axis=(0, 2), correction=1))
  normal = (flat - centre[:, None]) * rsqrt(spread[:, None] + eps)
  return reshape_like(normal * weight[:, None] + bias[:, None], x)
edges:
  float:
    - {x: "uniform(-0.003, 0.003)", running_var: [0, "uniform(0, 1e-5)"]}
    - {x: "uniform(-600, 600)"}
examples:
  - {inputs: [[[1], [5]], [1], [4], [3], [1]], attrs: {eps: 0}, expect: [[1], [7]]}
---
op: group_norm
summary: normalises each group of a sample's channels together, then scales and shifts each channel
family: network
signature:
  attrs:
    num_groups: {default: 1, values: [2, 3, 8, 32]}
    eps: {default: 1.0e-5, values: [1.0e-6, 0.01]}
operands:
  x: [batch, num_groups * channels, ...]
  weight: {shape: [num_groups * channels], default: 1}
  bias: {shape: [num_groups * channels], default: 0}
dtypes: [float]
# As in batch_norm, a kernel may fold the statistics, the weight and the bias into one scale and shift.
domain:
  float: [weight == 0 or 1e-12 <= abs(weight) <= 1e12, abs(bias) <= 1e30]
accuracy: {statistics: float32, input_ulp: 2, any_zero_sign: true}
formula: |
  groups = reshape(x, (batch, num_groups, -1))
  normal = (groups - mean(groups, axis=-1, keepdims=True)) / sqrt(var(groups, axis=-1, keepdims=True) + eps)
  return reshape_like(reshape(normal, (batch, x.shape[1], -1)) * weight[:, None] + bias[:, None], x)
edges:
  float:
    - {x: "uniform(-0.003, 0.003)"}
    - {x: "uniform(-600, 600)"}
examples:
  - {inputs: [[[1, 3, 10, 12]], [2, 2, 4, 4], [0, 1, 0, 0]], attrs: {num_groups: 2, eps: 3}, expect: [[-1, 2, -2, 2]]}
---
op: embedding
summary: the row of weight that each index names
family: network
operands: {indices: {shape: [...], below: rows}, weight: [rows, width]}
dtypes: [float]
accuracy: exact
formula: weight[indices]
examples:
  - {inputs: [[[1, 0, 1]], [[1, 2], [3, 4]]], expect: [[[3, 4], [1, 2], [3, 4]]]}
---
op: cross_entropy
summary: minus the log-probability of each row's target class, weighted by class; a row may be ignored
family: network
signature:
  attrs:
    ignore_index: {default: -100, values: [0, -1]}
    reduction: {default: mean, values: [sum, none]}
    label_smoothing: {default: 0.0, values: [0.1]}
operands:
  logits: [rows, classes]
  target: {shape: [rows], below: classes, sentinel: ignore_index}
  weight: {shape: [classes], default: 1}
dtypes: [float]
domain:
  float: [not abs(logits) > 1e30 or logits == -inf, 1e-3 <= weight <= 1e3]
formula: |
  counts = target != ignore_index
  chosen = where(counts, target, 0)
  class_weight = weight * ones_like(arange(classes), dtype)
  total, row_weight = logsumexp(logits), class_weight[chosen]
  loss = (total - take_along_axis(logits, chosen[:, None])[:, 0]) * row_weight
  if label_smoothing:
      even = total * mean(class_weight) - mean(logits * class_weight, axis=-1)
      loss = (1 - label_smoothing) * loss + label_smoothing * even
  loss = where(counts, loss, 0)
  if reduction != "none":
      loss = sum(loss) / sum(where(counts, row_weight, 0)) if reduction == "mean" else sum(loss)
  return loss
accuracy: {any_zero_sign: true}
edges:
  float:
    - {logits: ["log(max) * uniform(0.8, 1.5)", "log(tiny) * uniform(0.8, 1.5)", "uniform(-9, 9)"], weight: "uniform(0.5, 2)"}
examples:
  - {inputs: [[[0, -1024], [5, 6], [0, -.inf]], [1, -100, 0], [1, 1]], expect: 512}
  - {inputs: [[[0, -1024], [5, 6]], [0, -100], [2, 1]], attrs: {reduction: none, label_smoothing: 0.5}, expect: [256, 0]}
