"""`dubito fit c-lora`: Rahmati et al., "C-LoRA" (2025)."""
