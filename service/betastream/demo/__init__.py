"""The service on simulated traffic, with nothing to set up."""
