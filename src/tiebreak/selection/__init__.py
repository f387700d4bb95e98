"""Evidence about candidates, and the one rule that commits to a pick. Nothing here can see a label."""
