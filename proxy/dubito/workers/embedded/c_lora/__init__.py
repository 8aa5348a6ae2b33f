"""C-LoRA (Rahmati et al., arXiv 2505.17773): a classifier whose adapters are drawn anew for each input."""
