import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "src"))

from keypoints.train import fit

fit(steps=3)
