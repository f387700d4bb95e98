"""HTTP around a selector, in the shape of OpenAI's API."""
