"""What a run writes: label folders, the resume journal, tracks and soft outputs."""
