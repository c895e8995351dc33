"""The same workloads on dsh and on other agents, side by side."""
