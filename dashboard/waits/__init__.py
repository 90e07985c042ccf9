"""Likely waits: each cohort tree is played forward on the simulator, and each estimate is stored and scored."""
