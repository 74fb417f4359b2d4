"""Every limit on input, in one place. Each is checked before the memory that it guards is allocated."""

ITEMS = 100_000_000
# The samples of a `stream`. This can exceed ITEMS, because only the first SAMPLE_ROWS get ledger rows.
SAMPLES = 2_000_000_000
SAMPLE_ROWS = 100_000  # how many of a stream's first samples keep a row, for --items to list
EDGES = 500_000_000  # dependencies between items
RESOURCES = 10_000_000  # processors, worker slots, sources, pilot slots or nodes
RUNS = 10_000_000  # in one campaign
VARIANTS = 1_000  # of a scenario
FAULTS = 10_000  # in a variant
OUTAGES = 10_000_000  # in one outage file
POLICIES = 8  # at one site
ATTEMPTS = 1_000_000  # of one operation
TIME_NS = 100 * 365 * 86_400 * 10**9  # twice this still fits in 63 bits, so no sum of two times wraps
SCENARIO_BYTES = 16 * 2**20
TABLE_BYTES = 64 * 2**30  # of a workload file that is read in pieces, compressed or not
WORKLOAD_BYTES = 2 * 2**30  # of a workload file that is read whole, as JSON is
NESTING = 32  # of tables and arrays in a scenario
