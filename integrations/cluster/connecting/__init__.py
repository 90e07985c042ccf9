"""How a live cluster is reached, as kubectl would: the kubeconfig, credentials, TLS and proxies."""
