"""From evidence to a Scene, without torch: fusing views and models, matching masks, and the merge."""
