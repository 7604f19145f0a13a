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
  p = exp(x - max(x, axis=axis, keepdims=True))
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
  shifted = x - max(x, axis=axis, keepdims=True)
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
  top = max(x, axis=axis, keepdims=True)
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
op: attention
summary: softmax(q k^T / sqrt(depth)) v; if causal, query i sees keys 0 to i
family: network
signature:
  attrs: {causal: {default: false, values: [true]}}
operands: {q: [..., queries, depth], k: [..., keys, depth], v: [..., keys, width]}
dtypes: [float]
domain:
  # Past these, good algorithms differ in where they overflow, and in whether a masked NaN shows.
  float: [not abs(q) > 1e15, abs(k) <= 1e15, abs(v) <= 1e30]
formula: |
  scores = (q / sqrt(depth)) @ k.mT
  if causal:
      scores = where(arange(queries)[:, None] >= arange(keys), scores, -inf)
  return softmax(scores) @ v
edges:
  float:
    # Scores past exp's range, on either side.
    - {q: ["uniform(6, 12)", "uniform(-12, -6)"], k: "uniform(9, 12)"}
    # Scores below a finite stand-in for -inf. Where they leave the weights open, zeros still show a masked value.
    - {q: "uniform(64, 256)", k: "uniform(-256, -64)", v: [0, 1]}
examples:
  - {inputs: [[[0], [0]], [[1], [2]], [[2], [4]]], expect: [[3], [3]]}
  - {inputs: [[[0], [0]], [[1], [2]], [[2], [4]]], attrs: {causal: true}, expect: [[2], [3]]}
