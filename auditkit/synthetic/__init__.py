"""Drawn faces with known labels, for the demo and for tests. They depict nobody."""

from auditkit.synthetic.faces import Faces, draw_faces
from auditkit.synthetic.population import BROAD, SKEWED, Population

__all__ = ["BROAD", "SKEWED", "Faces", "Population", "draw_faces"]
