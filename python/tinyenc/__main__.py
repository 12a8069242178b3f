import sys

from tinyenc.cli import main

sys.exit(main())
