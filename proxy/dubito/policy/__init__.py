"""What an operator and a caller may ask for, and the plan that follows."""
