"""Whole scenes: readers, geolocation, the land mask, areas of interest and the scene simulator."""
