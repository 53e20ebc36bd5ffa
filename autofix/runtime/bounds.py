"""The bounds of `run`, `verify` and `explain`, each with its reason."""

# Running the program

TRIAL_STEPS = 3
"""A scratch run takes this many steps beyond the one at which the last bug showed."""
AFTER_A_CRASH = 5, 10
"""`run` goes on for this many steps and seconds after the last bug that torch would raise for."""
FEWEST_STEPS, MOST_STEPS, CHEAP_SECONDS = 5, 200, 5
"""`verify` takes the fewest steps, and more while they are cheap or code has yet to run."""
TRIAL_SECONDS, TRIAL_SLOWDOWN = 60, 5
"""A scratch run gets this many seconds to start, and this multiple of the first run's time."""
ACCOUNT_SECONDS = 60
"""A watched program waits this long for the analysis, and then gets the tracer's findings alone."""
SMALL_FILE_BYTES, SMALL_FOLDER_ENTRIES = 1 << 20, 200
"""A scratch folder links to larger data files and folders, instead of copying them."""
SCRATCH_BYTES, SCRATCH_ENTRIES = 16 << 20, 1_000
"""A scratch folder copies this much small data in all, as it is made again for each run."""

# Seeking a fix from a recorded run

SAVING_CALLS = 2
"""A clone is tried on the operands of this many innermost calls of a recorded save."""
LATER_USES = 2
"""A detach is tried at this many uses of a recorded result.

Each costs a run of the real program.
"""
DOUBTS_OF_A_RUN = 50
"""A fix with more doubts is not verified, whatever a run executes."""

# Reading a crash log

LOG_CHUNK = 1 << 20
"""A log is read in chunks of this many bytes. Three are kept, which hold hundreds of tracebacks."""
LOG_LINE = 20_000
"""A line of a log may have this many characters, enough for a traceback flattened by a web page."""
LOG_PREFIXES = 8
"""A log may have this many forms of line prefix, such as one for each container."""
LOG_PROCESSES = 4
"""The tracebacks of this many processes are read. Further ranks repeat them."""
SEARCHED_FOR_A_LOG = 20_000_000
"""In a project of more characters only the likeliest files are searched, or it takes minutes."""
LATEST_EDITS, CHECKOUT_SECONDS = 5, 60
"""The likeliest files include this many that are this many seconds newer than most."""
LISTED_NAMES = 6
"""A message names this many of the parameters or layers of an error, and counts the rest."""
SUSPICIONS = 3
"""This many guesses are shown for a log that no finding fits. More alternatives only confuse."""
