"""Training a MoChA model on the manifests that `eval` reads."""
