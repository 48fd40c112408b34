"""Drawn faces with known labels, for the demo and for tests. They depict nobody."""

from auditkit.synthetic.drives import draw_drives
from auditkit.synthetic.faces import Faces, draw_faces
from auditkit.synthetic.population import BROAD, SKEWED, Population

SYNTHETIC = "synthetic"  # the key of a report's pictures that show a drawn face in place of a real one

__all__ = ["BROAD", "SKEWED", "SYNTHETIC", "Faces", "Population", "draw_drives", "draw_faces"]
