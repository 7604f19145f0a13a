op: while_loop
summary: loops on tensor conditions, with zero, one and many iterations
family: control
operands:
  x: [n, ...]
  y: [n, ...]
  count: {shape: [], dtype: int32, below: 24}
dtypes: [integer, float]
effort: 0.25
formula:
  counting_down: |
    while count > 0:
        x = x + y
        count = count - 1
    return x, count
  writing: |
    i = 0
    while i < count:
        x += y
        i += 1
    return i
  swapping: |
    i = 0
    while i < count:
        x, y = y, x - y
        i += 2
    return x, y
  until_the_data_says: |
    i = 0
    while i < count and sum(x) < sum(y):
        x = x + 1
        i += 1
    return x, i
  growing: |
    while count > 16:
        x = concat([y, x])
        count = count - 3
    return x
  nested: |
    i = 0
    while i < count % 4:
        j = 0
        while j <= i:
            if j == 1:
                x -= y
            else:
                y = y + 1
            j += 1
        i += 1
    return y
examples:
  - {inputs: [[1, 2], [10, 20], 3], expect: [[31, 62], 0]}
  - {inputs: [[1, 2], [10, 20], 0], expect: [[1, 2], 0]}
---
op: if_else
summary: branches on tensor conditions; the branch not taken has no effect
family: control
operands: {x: [...], y: [...], a: [], b: []}
dtypes: [integer, float]
effort: 0.25
formula:
  choosing: |
    if a < b:
        x = x + y
    elif a == b:
        x = y
    else:
        x = x * y
    return x
  writing: |
    if a >= b:
        x += y
    else:
        assign(y, x)
    return x - y
  on_a_sum: |
    if sum(x) > a:
        y = -y
    return y
  keeping: |
    kept = y + 1
    if a > b:
        kept = x  # a copy, as every assignment in a branch is
    x += y
    return kept
  guarding: |
    if b > 0:
        x = x % b
    return x
