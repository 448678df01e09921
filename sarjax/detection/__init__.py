"""Target detection in scenes: the CFAR, the neural ship detector, merging, measurement and artifact flags."""
