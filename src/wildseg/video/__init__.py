"""What holds from frame to frame: motion, key frames, steady probabilities and tracks."""
