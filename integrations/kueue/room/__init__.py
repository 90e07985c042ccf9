"""What a namespace could start now. Each figure is found by putting made-up jobs to the forecaster."""
