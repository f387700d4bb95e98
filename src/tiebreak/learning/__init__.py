"""`fit`: the corpus, splits and model selection."""
