"""`label`: draws the questions that decide a verdict, and takes their labels from a page on this machine."""
