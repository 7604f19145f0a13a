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
---
op: scaled_dot_product_attention
summary: attention with grouped heads, a mask, a window and its log-sum-exp; a query that sees no key gives zeros
family: network
signature:
  attrs:
    is_causal: {default: false, values: [true]}
    scale: {default: null, values: [0.25, 1.0]}
    enable_gqa: {default: true, values: [false]}
    window_size: {default: [-1, -1], values: [[3, 0], [17, 5], [64, -1], [-1, 2], [0, 0]]}
    return_lse: {default: false, values: [true]}
    mask_dtype: {default: bool, values: [dtype]}
    # 0 where the mask broadcasts.
    mask_per_batch: {default: 1, values: [0], implied: true}
    mask_per_head: {default: 1, values: [0], implied: true}
operands:
  query: [batch, heads * group, queries, depth]
  key: [batch, heads, keys, depth]
  value: [batch, heads, keys, width]
  attn_mask:
    shape: [1 + mask_per_batch * (batch - 1), 1 + mask_per_head * (heads * group - 1), queries, keys]
    dtype: mask_dtype
    default: true
dtypes: [float]
lengths: {group: [1, 1, 2, 3, 4, 7, 8]}
common:
  - {depth: 64, width: 64}
  - {depth: 128, width: 128, is_causal: true}
  - {keys: queries, width: depth}
  - {keys: queries, depth: 64, width: 64, is_causal: true}
  - {depth: 64, width: 64, is_causal: true, window_size: [128, 0]}
  - {depth: 128, width: 128, queries: 1}
domain:
  float:
    - abs(query) <= 1e15
    - abs(key) <= 1e15
    - abs(value) <= 1e30
    - abs(attn_mask) <= 1e30 or attn_mask == -inf
    - heads > 0 and depth > 0 and keys > 0
    - enable_gqa or group == 1
accuracy: {any_zero_sign: true}
formula: |
  shared = arange(query.shape[1]) // group
  scores = (query / sqrt(depth) if scale is None else query * scale) @ key[:, shared].mT
  behind, (left, right) = arange(queries)[:, None] - arange(keys), window_size
  visible = behind >= (0 if is_causal else -right if right >= 0 else -keys)
  if left >= 0:
      visible = visible & (behind <= left)
  if mask_dtype == "bool":
      visible = visible & attn_mask
  else:
      scores, visible = scores + attn_mask, visible & (attn_mask != -inf)
  sees = any(visible, axis=-1, keepdims=True)
  scores = where(visible, scores, where(sees, -inf, 0))
  y = where(sees, softmax(scores) @ value[:, shared], 0)
  if return_lse:
      y = y, where(sees[..., 0], logsumexp(scores), -inf).astype(float64 if dtype == float64 else float32)
  return y
edges:
  float:
    - {query: ["uniform(6, 12)", "uniform(-12, -6)"], key: "uniform(9, 12)"}
    - {query: "uniform(64, 256)", key: "uniform(-256, -64)", value: [0, 1]}
examples:
  - inputs: [[[[[0], [0]]]], [[[[1], [2]]]], [[[[2], [4]]]], [[[[1, 1], [0, 0]]]]]
    expect: [[[[3], [0]]]]
  - inputs: [[[[[0], [0]], [[0], [0]]]], [[[[1], [2]]]], [[[[2], [4]]]], [[[[1, 1], [1, 1]], [[1, 1], [0, 1]]]]]
    attrs: {is_causal: true}
    expect: [[[[2], [3]], [[2], [4]]]]
---
op: varlen_attention
summary: attention within each of several sequences that are packed end to end; the last query is at the last key
family: network
signature:
  attrs:
    is_causal: {default: false, values: [true]}
    scale: {default: null, values: [0.25, 1.0]}
    window_size: {default: [-1, -1], values: [[3, 0], [17, 5], [64, -1], [-1, 2], [0, 0]]}
    return_lse: {default: false, values: [true]}
operands:
  query: [queries, heads * group, depth]
  key: [keys, heads, depth]
  value: [keys, heads, depth]
  cu_seq_q: {shape: [sequences + 1], below: queries + 1, holds: offsets, dtype: int32}
  cu_seq_k: {shape: [sequences + 1], below: keys + 1, holds: offsets, dtype: int32}
dtypes: [float]
lengths: {group: [1, 1, 2, 3, 4, 7, 8], sequences: [1, 2, 2, 3, 3, 4, 5, 9, 33, 130]}
common:
  - {depth: 64}
  - {depth: 128, is_causal: true}
  - {keys: queries}
  - {keys: queries, depth: 64, is_causal: true}
domain:
  float: [abs(query) <= 1e15, abs(key) <= 1e15, abs(value) <= 1e30, heads > 0 and depth > 0 and keys > 0]
accuracy: {any_zero_sign: true}
formula: |
  shared, i, j = arange(query.shape[1]) // group, arange(queries), arange(keys)
  sequence = count_nonzero(cu_seq_q[1:] <= i[:, None], axis=-1)
  first, end = cu_seq_k[sequence][:, None], cu_seq_k[sequence + 1][:, None]
  visible, (left, right) = (first <= j) & (j < end), window_size
  if is_causal or right >= 0 or left >= 0:
      behind = end - (cu_seq_q[sequence + 1] - i)[:, None] - j
  if is_causal or right >= 0:
      visible = visible & (behind >= (0 if is_causal else -right))
  if left >= 0:
      visible = visible & (behind <= left)
  q = transpose(query / sqrt(depth) if scale is None else query * scale, (1, 0, 2))
  sees = any(visible, axis=-1, keepdims=True)
  scores = where(visible, q @ transpose(key[:, shared], (1, 2, 0)), where(sees, -inf, 0))
  y = transpose(where(sees, softmax(scores) @ transpose(value[:, shared], (1, 0, 2)), 0), (1, 0, 2))
  if return_lse:
      y = y, where(sees[:, 0], logsumexp(scores), -inf).astype(float64 if dtype == float64 else float32)
  return y
edges:
  float:
    - {query: ["uniform(6, 12)", "uniform(-12, -6)"], key: "uniform(9, 12)"}
    - {query: "uniform(64, 256)", key: "uniform(-256, -64)", value: [0, 1]}
examples:
  - inputs: [[[[0]], [[0]], [[0]]], [[[1]], [[2]], [[3]]], [[[2]], [[4]], [[8]]], [0, 1, 3], [0, 2, 3]]
    attrs: {is_causal: true}
    expect: [[[3]], [[0]], [[8]]]
---
op: paged_attention
summary: one query for each sequence, on the first seq_lens keys of the pages that its row of the table names
family: network
signature:
  attrs:
    scale: {default: null, values: [0.25, 1.0]}
    window_size: {default: [-1, -1], values: [[3, 0], [20, 0], [127, 0], [511, 0]]}
    return_lse: {default: false, values: [true]}
operands:
  query: [batch, heads * group, depth]
  key_cache: [pool, page_size, heads, depth]
  value_cache: [pool, page_size, heads, depth]
  block_table: {shape: [batch, pages], below: pool, dtype: int32}
  seq_lens: {shape: [batch], least: 1, below: pages * page_size + 1, dtype: int32}
dtypes: [float]
lengths: {group: [1, 1, 2, 3, 4, 7, 8], page_size: [1, 2, 5, 8, 16, 16, 32, 64, 256]}
common:
  - {depth: 64, page_size: 16}
  - {depth: 128, page_size: [16, 32]}
domain:
  # A slot that no sequence uses holds whatever was there before, which may be NaN.
  float: [abs(query) <= 1e15, not abs(key_cache) > 1e15, not abs(value_cache) > 1e30, heads > 0 and depth > 0]
accuracy: {any_zero_sign: true}
formula: |
  k, v = [reshape(cache[block_table], (batch, pages * page_size, heads, depth)) for cache in (key_cache, value_cache)]
  behind = seq_lens[:, None] - 1 - arange(pages * page_size)
  visible = behind >= 0
  if window_size[0] >= 0:
      visible = visible & (behind <= window_size[0])
  q = reshape(query / sqrt(depth) if scale is None else query * scale, (batch, heads, group, depth))
  scores = where(visible[:, None, None], q @ transpose(k, (1, 2, 0)), -inf)
  y = reshape_like(softmax(scores) @ transpose(where(visible[..., None, None], v, 0), (1, 0, 2)), query)
  if return_lse:
      y = y, reshape(logsumexp(scores), (batch, heads * group)).astype(float64 if dtype == float64 else float32)
  return y
edges:
  float:
    - {query: ["uniform(6, 12)", "uniform(-12, -6)"], key_cache: "uniform(9, 12)"}
    - {query: "uniform(64, 256)", key_cache: "uniform(-256, -64)", value_cache: [0, 1]}
examples:
  - inputs: [[[[0]]], [[[[1]], [[.nan]]], [[[3]], [[4]]]], [[[[9]], [[.nan]]], [[[1]], [[2]]]], [[1, 0]], [3]]
    expect: [[[4]]]
