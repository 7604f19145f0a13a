op: step
signature: {attrs: {decay: {default: 0.5}}}
operands:
  v: [..., n]
  g: {shape: [n], dtype: float32}
  rate: number
dtypes: [float32]
effort: 0.25
formula: |
  v -= rate * g
  return sum(v * decay, axis=-1), v > 0
