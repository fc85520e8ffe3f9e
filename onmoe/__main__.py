"""`python -m onmoe`."""

import sys

from onmoe.cli import main

sys.exit(main())
