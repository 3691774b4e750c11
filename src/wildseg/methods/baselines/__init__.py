"""The closed-set model, and the paper's four ways to treat void."""
