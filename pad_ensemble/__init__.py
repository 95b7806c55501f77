"""Train, fuse and submit face anti-spoofing ensembles.

`__init__.pyi` lists the API. Each name is imported on first use, so a program that only fuses never waits for torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
