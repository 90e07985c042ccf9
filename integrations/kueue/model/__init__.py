"""A model of Kueue's scheduler: quota, flavor choice, preemption and topology."""
