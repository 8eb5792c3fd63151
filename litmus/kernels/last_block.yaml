grid: 3
block: 32
arguments:
  - {buffer: partial, type: s32, count: 3}
  - {buffer: counter, type: u32, count: 1}
  - {buffer: total, type: s32, count: 1}
final:
  total: 1488
