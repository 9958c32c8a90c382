"""What the model and the resampling both do to a sample, before results are labelled."""
