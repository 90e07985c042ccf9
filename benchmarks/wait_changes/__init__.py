"""Whether "Why did waits change?" finds a cause that was planted in a simulated history."""
