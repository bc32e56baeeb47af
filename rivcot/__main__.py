"""`python -m rivcot`, which is also how torchrun starts a command."""

import sys

from .cli import main

sys.exit(main())
