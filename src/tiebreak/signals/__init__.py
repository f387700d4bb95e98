"""Evidence about candidates, one file a kind. Nothing here can see a label."""
