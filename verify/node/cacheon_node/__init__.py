"""The two workers that serve a model in SGLang: one with a bundle, and one with stock alone."""
