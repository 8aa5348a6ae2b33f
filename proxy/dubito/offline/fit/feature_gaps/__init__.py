"""`dubito fit feature-gaps`: Bakman et al., "Uncertainty as Feature Gaps" (2025)."""
