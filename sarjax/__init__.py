"""Detection and classification of ships and icebergs in Sentinel-1 images.

The exports that `__init__.pyi` lists are imported on first use, so importing the package is fast and changes no global
state.
"""

import lazy_loader

__version__ = "0.3.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
