import sys

from relmodel.cli import main

sys.exit(main())
