"""Simulation of Sentinel-1 IW GRD products with ships, AIS reports and ground truth. It needs no input file."""

from sarjax.scene.simulator.geometry import OrbitDirection
from sarjax.scene.simulator.scene import SimulatedScene, simulate_scene
from sarjax.scene.simulator.ships import SimulatedShip

__all__ = ["OrbitDirection", "SimulatedScene", "SimulatedShip", "simulate_scene"]
