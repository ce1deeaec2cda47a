"""The state of this kernel: what it has shipped, and what it runs."""
