"""These tests need the environments that `make test-real` builds, and only that target runs them."""

import os

collect_ignore_glob = [] if os.environ.get("CHAOS_SIM_REAL") else ["*"]
