op: llama_rms_norm
summary: rms_norm that rounds the normalised value before the weight
like: rms_norm
formula: (x / sqrt(mean(x * x, axis=-1, keepdims=True) + eps)).astype(x.dtype) * weight
examples:
  - {inputs: [[300, -300], [1, 2]], attrs: {eps: 0}, expect: [1, -2]}
---
op: gemma_rms_norm
summary: rms_norm whose weight is stored less 1
like: rms_norm
formula: x / sqrt(mean(x * x, axis=-1, keepdims=True) + eps) * (1 + weight)
examples:
  - {inputs: [[300, -300], [1, 2]], attrs: {eps: 0}, expect: [2, -3]}
---
op: residual_rms_norm
summary: rms_norm of x plus a residual, and that sum
signature:
  attrs: {eps: {default: 1.0e-6, values: [1.0e-5]}}
operands: {x: [..., n], residual: [..., n], weight: [n]}
dtypes: [float]
accuracy: {intermediates: float32}
formula: |
  h = x + residual
  return h / sqrt(mean(h * h, axis=-1, keepdims=True) + eps) * weight, h
---
op: residual_llama_rms_norm
summary: llama_rms_norm of the rounded sum of x and a residual, and that sum
like: residual_rms_norm
formula: |
  h = (x + residual).astype(x.dtype)
  wide = h.astype(float32)
  return (wide / sqrt(mean(wide * wide, axis=-1, keepdims=True) + eps)).astype(x.dtype) * weight, h
dtypes: [float16, bfloat16]
---
op: bounded_layer_norm
summary: layer_norm of values far from overflow
like: layer_norm
domain:
  float: [abs(x) <= 1e4, abs(weight) <= 1e4, abs(bias) <= 1e4]
---
op: rounded_layer_norm
summary: layer_norm that rounds before its affine step, and within it
like: layer_norm
formula: |
  centred = x - mean(x, axis=-1, keepdims=True)
  normal = (centred / sqrt(var(x, axis=-1, keepdims=True) + eps)).astype(x.dtype)
  return (normal * weight).astype(x.dtype) + bias
