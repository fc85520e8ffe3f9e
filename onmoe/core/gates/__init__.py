"""The Gaussian gates of the routed experts, and their hierarchy."""
