"""Where the checkout keeps the files that tests read."""

from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
ROOT = TESTS.parent
EXAMPLES = ROOT / "examples"
SAMPLES = TESTS / "samples"
