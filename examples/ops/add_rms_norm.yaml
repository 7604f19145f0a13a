op: add_rms_norm
summary: adds a residual, then scales each row by its root mean square and a weight
operands: {x: [..., n], residual: [..., n], weight: [n]}
dtypes: [float]
accuracy: {intermediates: float32}
formula: |
  h = x + residual
  rms = sqrt(sum(h * h, axis=-1, keepdims=True) / n + 1e-6)
  return h / rms * weight, h
