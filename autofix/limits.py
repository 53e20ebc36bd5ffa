"""Every bound on the work of the analysis, each with its reason."""

# Reading

DEEPEST_NESTING = 2_000
"""Levels of syntax. Well beyond this, libcst's parser overflows the C stack."""
QUOTED_CODE = 200
"""Characters of code in a location. Fingerprints hash them, so this must not change."""
TREE_LINES = 300_000
"""Syntax trees take about a kilobyte a line, so only this many lines are kept."""
TREE_LINES_BEFORE_A_FIX = 180_000
"""Fewer, as one proof may parse as many again."""
FILES_OF_A_HUGE_PROJECT = 2_000
"""Past this, one proof may need all the room, so a search for a fix starts with nothing kept."""

# Reading configuration

DATA_FILE_SIZE = 100_000
"""Bytes. A larger YAML, JSON or TOML file is a data set."""
DATA_FILES_OF_A_FOLDER = 300
"""So is a folder with more of them."""
DATA_FILES = 2_000
"""That are searched in one project. No more JSON files than that are even listed."""
SEARCHED_DATA = 2_000_000
"""Characters in all the files that are searched for the name of a class."""
DATA_VALUES = 5_000
"""In one document, with its aliases and references written out. Each run converts them anew."""
DATA_DEPTH = 30
"""Levels of mappings and lists, or of references to references."""
DATA_CANDIDATES = 24
"""Files that are parsed for one path, one class or one group."""
COMPOSED_FILES = 100
"""In one of Hydra's configurations, whose files may include each other."""
KEYS_OF_A_FIT = 4
"""A file of unknown name is the one meant if the code uses this many of its keys, or half."""
RECIPES = 3
"""With which one class is built. Each costs a path."""
REGISTERING_FILES = 4
"""That are parsed for one name which a registry lacks."""
NAMED_SETTINGS = 3
"""In one finding."""

# Choosing entries

NAMESAKE_FILES = 30
"""A method's name that more files spell says nothing about which one a call means."""
REEXPORTS = 4
"""Modules through which a base class is traced to its definition."""
EXPORTERS = 200
"""Modules that are asked who imports a name from them in turn."""
LISTED_HEIRS = 100
"""A base of a whole library has thousands."""
HEIRS = 3
"""Subclasses that a base class's method is run on. Further ones mostly repeat them."""
CALLER_DEPTH = 6
"""Calls between a script and its backward pass: main, run, train, epoch, step, update."""
CALLERS_A_LEVEL = 20
"""Each level of callers can be many times the last."""
CALLERS_OF_AN_UPDATE = 3
"""Tried in turn, until one leads the update to its optimizer."""
CALLERS_OF_A_WRITE = 16
"""Run for one function's writes to its arguments, or to overrule what it shows alone."""
CALLERS_OF_STATE = 4
"""The same for writes to weights and state, and to what may be no tensor."""
LOST_STEPS = 500
"""For each of those, the statements that may be run without getting to the write."""
ENTRY_STEPS = 10_000
"""An entry that has taken more is not run again for the sake of a further write."""
NESTING_OF_A_NETWORK = 3
"""Modules of the project, one within another, that make the outermost a whole network."""
OVERRULING_CALLERS = 8
"""Asked whether they refute what a function showed alone. Each costs another run."""
RELATED_FILES = 60
"""Around the files that were named, whose updates are run too."""
THOROUGH = 10
"""`--thorough` multiplies the limits on callers, paths, statements and modules by this."""

# Choosing paths

PATH_STEPS = {"train": 3_000, "framework": 2_000, "forward": 1_000, "screen": 500}
"""By mode, the statements that an entry may spend on paths which show nothing new."""
PATHS = 60
"""For one entry, though each shows something new, as in a chain of hundreds of `elif`."""
STEPS_OF_STARTING = 50
"""Each such path costs that many more, so that short paths too come to an end."""
DEFINITIONS_BEHIND_A_TEST = 2
"""Assignments that are followed back from a test, to the decision that it depends on."""
TESTS_BEHIND_A_TEST = 8
"""Followed further at each of those."""
LONG_TEST = 200
"""A test that runs more statements gets no second path, as it only repeats the code under test."""

# One run

STEPS = 60_000
"""Statements: enough for two updates of a large model, in about two seconds."""
BRIEF_STEPS = 8_000
"""The same for a run about one module, of which a library has thousands."""
PROBING_STEPS = 12_000
"""The same for a run that only looks for a way to a site. It goes on if it finds a fault there."""
IDLE_STEPS = 10
"""A statement that ran this many others, and did nothing to autograd, need not run again."""
DECORATOR_STEPS = 150
"""Enough to wrap a function. One that takes longer is writing documentation."""
CALL_DEPTH = 32
"""Nested calls. Each takes a dozen or more of our own frames."""
NESTED_OBJECT_CALLS = 500
"""Far more than modules are ever nested, so one of them is calling itself."""
PYTHON_FRAMES = 12_000
"""Room for that depth, and for the deepest syntax."""
RECURSION = 3
"""Calls of a function within itself, whose base case we can seldom decide."""
HELPER_DEPTH = {False: 9, True: 3}
"""In a forward pass, the depth past which harmless helpers are not followed; less if brief."""
FOLLOWED_MODULES = {False: 24, True: 8}
"""In one outermost forward pass. Past this, a class seen twice is no longer followed."""
LAYERS_IN_A_PASS = 2_000
"""Past this a Sequential is no longer followed, as nested ones can double without end."""
BUILT_MODULES = {False: 60, True: 12}
"""Past this, a class built twice is no longer built."""
APPLY_STEPS = 25
"""For each part in a `Module.apply`, whose function may walk the whole tree each time."""
APPLY_GRACE = 10
"""Parts' worth of those statements that a small tree gets besides."""
RECENT_EVENTS = 200
"""Searched at each step of an unseen optimizer, which would otherwise be quadratic."""
EXACT_ITERATIONS = 4
"""A loop or list that a constant makes longer is cut to two, which shows carried state."""
FURTHER_ROUNDS = 2
"""Of a cut loop. A state that the first round detaches needs no gradient in the second."""
LOOPED_CONSTANTS = 8
"""A loop over more literals than this learns nothing new from the rest."""
COUNTED_MEMBERS = 64
"""`range(len(x))` has to reach each member, up to this many."""
LIST_LENGTH = 400
"""A list's term is worked out from all its members, each time."""
JOINED_LENGTH = 2_000
"""Lists that are added together: more than the parameters of any networks that are built."""
LITERAL_LENGTH = 200
"""Longer literals are tables of data, such as class names."""
PRODUCT_ROWS = 8
"""`itertools.product` multiplies the iterations of its loop."""
COPY_DEPTH = 12
"""Levels of a `deepcopy`: more than any tree of modules has."""
FOLDED_NUMBER = 1 << 40
"""Larger constants are not computed with, so that none can grow without end."""
FOLDED_POWER = 64
"""The same for powers, shifts and repeated strings."""
FOLDED_TEXT = 1_000
"""Characters. The same for strings, which can double too."""
MATCHED_TEXT = 100
"""Characters of a pattern and of a name that it is tried on."""
TERM_DEPTH = 4
"""Levels of containers in a term. A container may hold itself."""
REMEMBERED_PIECES = 24
"""Writes through views that are kept apart. Each read walks them all."""
REMEMBERED_CUTS = 6
"""The latest cuts behind a value with no graph. A loss term passes through few."""
CONTAINER_DEPTH = 3
"""Levels in which tensors are sought, as in a list of tuples of states."""
CONTAINER_WIDTH = 24
"""Members in which they are sought at each traced expression."""
VISIBLE_OBJECTS = 3_000
"""Walked for each print and each unseen call."""

# Reading installed packages

FILES_SEARCHED_FOR_TORCH = 150
"""A package whose topmost files do not import torch holds no layers."""
INSTALLED_TREES = 300
"""Files whose trees are kept. A model with its blocks and helpers spans a few dozen."""
STAR_IMPORTS = 200
"""A module with more is a catalogue of models, whose folders are named after their classes."""
PACKAGE_CALL_STEPS = 25_000
"""Statements of one call into a package: enough to build a U-Net. Past this it is unseen."""
PACKAGE_HELPER_STEPS = 1_500
"""The same for a package's function that is given no tensor, module or class."""
PACKAGE_DEPTH = 24
"""Further nested calls, as a package's blocks and wrappers lie below the project's own."""
PACKAGE_PATHS = 3
"""An entry's paths that are run again with packages read, before it is known whether that helps."""
REVERSED_GUESSES = 10
"""Guesses in a package that are reversed, one run each, to see whether a hazard rests on them."""

# Seeking a fix

CONTEXT_DEPTH = 6
"""The calls that tell apart the objects that one line makes, as in a factory of networks."""
FOLLOWED_CONTAINERS = 4
"""A value that lies deeper in containers than this counts as handed to unknown code."""
FLOWS_PER_INSTRUCTION = 6
"""The ways to reach one instruction that are told apart when a value is followed forwards."""
FOLLOWED_ARGUMENTS = 40
"""The parameters whose callers are asked whether they give a tensor up."""
PROOF_STEPS_A_STATEMENT = 15
"""A proof looks at this many objects and uses in the time that a run takes for one statement."""
FEWEST_PROOF_STEPS = 10_000
"""Before any run is made. Even the shortest costs as much, as it parses the edited file."""
OWN_PROOF_STEPS = 150_000
"""The objects and uses that the proof of any edit that passes its run may look at."""
DATAFLOW_STEPS = 1_500_000
"""Further ones, which the proofs in one version of a program share."""
DATAFLOW_FILES = 400
"""The files that those proofs may parse."""
NAME_DEPTH = 3
"""Dots in an expression that a fix spells out. Longer ones are unreadable."""
LINE_LENGTHS = (79, 88, 100, 120)
"""The usual limits. A file is taken to follow the first that its longest line keeps to."""
NAMED_OBJECTS = 600
"""Looked at for such an expression."""
DETACH_PLACES = 4
"""Tried for one detach, nearest first. Each costs a run."""
CLONE_PLACES = 8
"""The same for a clone."""
LATEST_READS = 2
"""Tried for a detach besides the last read in each function, should a container hide that."""
SHARED_TERM_PLACES = 2
"""The latest reads of a term that two losses share. Earlier ones belong to the first loss."""
MOVE_ANCHORS = 2
"""Earlier `zero_grad` calls above which an update is tried, nearest first."""
CALLS_IN_A_HOOK = 4
"""Between a framework's hook and the write. A hook further out does much else besides."""
READS_IN_A_STORE = 40
"""Expressions before a store that may belong to its statement."""
REPEATED_STATEMENTS = 10
"""A longer piece of a forward pass is the author's to repeat."""
SAVING_CALLS = 2
"""The innermost calls of a recorded save, whose operands are tried for a clone."""
LATER_USES = 2
"""Of a recorded call's result, tried for a detach. Each costs a run of the real program."""
TRIAL_STEPS = 3
"""That a scratch run takes beyond the step at which the last bug showed."""
DOUBTS_OF_A_RUN = 50
"""A fix with more doubts than these is not verified, whatever a run executes."""
AFTER_A_CRASH = 5, 10
"""The steps and seconds that `run` goes on for after the last bug that torch would raise for."""
TRIAL_SECONDS, TRIAL_SLOWDOWN = 60, 5
"""A scratch run gets this long to start, and so many times what the first run took."""
ACCOUNT_SECONDS = 60
"""A watched program waits this long for the analysis, and then gets the tracer's findings alone."""
SMALL_FILE_BYTES, SMALL_FOLDER_ENTRIES = 1 << 20, 200
"""A scratch folder links to data files and folders that are larger than this."""
SCRATCH_BYTES, SCRATCH_ENTRIES = 16 << 20, 1_000
"""How much small data a scratch folder copies in all, as it is made again for each run."""
FEWEST_STEPS, MOST_STEPS, CHEAP_SECONDS = 5, 200, 5
"""`verify` goes on past the first while steps are cheap, or something has yet to run."""
LOG_CHUNK = 1 << 20
"""Bytes of a log that are read at once. Three chunks are kept: room for hundreds of tracebacks."""
LOG_LINE = 20_000
"""Characters. A whole traceback that a web page has flattened still fits."""
LOG_PREFIXES = 8
"""The forms of prefix that one log is taken to have, as with one for each container."""
LOG_PROCESSES = 4
"""Those whose tracebacks are read. Further ranks repeat them."""
LOGGED_ENTRIES = 5
"""The outermost calls of a traceback at which a run starts. Each may lose its way."""
SEARCHED_FOR_A_LOG = 20_000_000
"""Characters. A larger project takes many minutes, so only its likeliest files are searched."""
LATEST_EDITS, CHECKOUT_SECONDS = 5, 60
"""Among those are so many files that are this much newer than most."""
LISTED_NAMES = 6
"""Of the parameters or layers that an error is about. The rest are counted."""
SUSPICIONS = 3
"""Shown for a crash log that no finding fits. They are alternatives, so more only confuse."""
CANDIDATES = 40
"""Tried for one hazard."""
FIX_STEPS = 1_000_000
"""Statements in the runs that seek one finding's fix: sixteen of the longest runs."""
SHORTER_RUNS = 10
"""Runs that together are this many times shorter than the witness's are made before it."""
EDITS_IN_A_FIX = 8
"""One finding may need several: one for each save, or for each backward pass."""
CROWDED_FILE = 20
"""With more open findings than this, a file's writes and carried graphs are repaired in batches."""
BATCHED_FINDINGS = 100
"""They share one fix, and so one hunk label and one diff in the report."""
BATCH_ROUNDS = 3
"""Candidates of each finding that are tried in a batch. Later ones are left to its own search."""
RERUNS = 20
"""Runs through the edited code that are made again for one candidate."""

# Proving a fix

SUMMARY_DEPTH = 12
"""Nested calls that are read for what they keep. A deeper one is taken to keep everything."""
SUMMARY_ROUNDS = 4
"""Attempts to sum up functions that call each other. After them, such a call keeps everything."""
FILES_IN_IMPORT_GRAPH = 600
"""In a larger project, every file is taken to be part of the program, which saves parsing all."""
WRITE_FLOW_WORK = 30_000
"""The summed sizes of the states that one function may take. Past it, its writes stay open."""
LAYER_FACTORIES = 2
"""Functions, one within another, that are followed to see which layer a field is given."""
FILES_OF_A_SMALL_PROGRAM = 30
"""Unless a script's program can be made out by reading no more files than these."""
QUOTED_IN_A_DOUBT = 60
"""Characters of code in a sentence."""

# Memory and cores

CACHED_TEXT = 5_000_000
"""Characters in a cached outcome, in which each fix holds whole files."""
OBJECTS_OF_IMPORTS = 200_000
"""Outside an analysis, the collector waits for this many new objects."""
UNCOLLECTED_OBJECTS = 3_000_000
"""Of about a hundred bytes each. Analyses make so many before any garbage is collected."""
YOUNG_OBJECTS = 10_000
"""From then on, that of the latest runs is collected once there are so many."""
SURVIVING_OBJECTS = 2_000_000
"""Once so many have survived that, they are looked at again."""
KEPT_ENTRIES = 300
"""Whose runs are kept in case they get a further goal. Each holds the trees that it has read."""
KEPT_EDITS = 60
"""Edited projects that a further finding may ask for. Each holds the tree of a file."""
KEPT_EDITED_LINES = 40_000
"""In the trees of those files. Past this, the next finding starts with nothing kept."""
KEPT_RERUNS = 1_000
"""Records of their runs, which are small."""
KEPT_TRACE_STEPS = 100_000
"""Statements in the traced runs that are kept, each with all its values."""
ENTRIES_A_WORKER = 100
"""A further worker has to copy the trees that it reads, and warm up."""
SCANNED_IN_ONE_PROCESS = 2 * 40 * TREE_LINES
"""Characters. Below this, the trees that the scan leaves are worth more than its time."""
QUOTED_FROM_NOTEBOOK = 1_000_000
"""Characters in one fix of a report. More can only be outputs, which each fix would repeat."""
BATCH = 16
"""Neighbouring tasks read the same files, so one worker had better do several."""
