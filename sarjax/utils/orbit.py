"""The nominal circular orbit of Sentinel-1 around a spherical Earth."""

import numpy as np

EARTH_RADIUS = 6_371e3  # m
ORBIT_RADIUS = 7_073e3  # m
ORBIT_SPEED = 7_590.0  # m/s, in the Earth-fixed frame
INCLINATION = np.radians(98.18)
ORBITS_PER_DAY = 175 / 12
