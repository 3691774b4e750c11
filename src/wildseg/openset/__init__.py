"""What makes a network open-set: void proposals, losses, methods and the decision."""
