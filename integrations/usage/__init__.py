"""What reserved GPUs did, from the samples of NVIDIA's and AMD's exporters in a Prometheus."""
