import sys

from ireebench_async.cli.main import main

sys.exit(main())
