"""The system level of AArch64: faults, virtual memory, memory tags and instruction fetch.

Each feature adds events around those that an instruction has at user level. The events and the
edges between them are those of herd7's AArch64Sem.ml, which Arm's model is written for.
"""
