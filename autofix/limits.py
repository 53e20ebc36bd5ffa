"""Every bound on the work of the analysis, each with its reason.

Those on traced runs, scratch folders and crash logs are in `runtime/bounds.py`.
"""

# Reading

DEEPEST_NESTING = 2_000
"""A file may nest this many levels of syntax. Far deeper, libcst overflows the C stack."""
QUOTED_CODE = 200
"""A location quotes this many characters. Fingerprints hash them, so this must not change."""
TREE_LINES = 300_000
"""Syntax trees take about a kilobyte a line, so only this many lines are kept."""
TREE_LINES_BEFORE_A_FIX = 180_000
"""Before a fix is sought, only this many lines are kept, as a proof may parse as many again."""
FILES_OF_A_HUGE_PROJECT = 2_000
"""In a project with more files, a search for a fix first drops every tree to make room."""

# Reading configuration

DATA_FILE_SIZE = 100_000
"""A YAML, JSON or TOML file of more bytes is taken for a data set, and is not read."""
DATA_FILES_OF_A_FOLDER = 300
"""A folder with more YAML, JSON or TOML files is taken for a data set."""
DATA_FILES = 2_000
"""This many data files of a project are searched, and no more JSON files are even listed."""
SEARCHED_DATA = 2_000_000
"""This many characters of data files are searched for the name of a class."""
DATA_VALUES = 5_000
"""A document may expand to this many values, since each run converts them anew."""
DATA_DEPTH = 30
"""A document may nest this many mappings, lists or references, which ends a cycle of them."""
DATA_CANDIDATES = 24
"""This many data files are parsed to resolve one path, one class or one group."""
COMPOSED_FILES = 100
"""A Hydra configuration is composed of at most this many files, which may include each other."""
KEYS_OF_A_FIT = 4
"""A file of unknown name is the one meant if the code uses this many of its keys, or half."""
RECIPES = 3
"""One class is built from at most this many recipes, since each costs a path."""
REGISTERING_FILES = 4
"""This many files are parsed to find one name that a registry lacks."""
NAMED_SETTINGS = 3
"""A finding names at most this many of the settings that it needs."""

# Choosing entries

NAMESAKE_FILES = 30
"""If more files mention a method's name, the name does not tell which method a call means."""
REEXPORTS = 4
"""A base class is traced to its definition through at most this many modules."""
EXPORTERS = 200
"""This many modules that re-export a name are asked who imports it from them."""
LISTED_SUBCLASSES = 100
"""This many subclasses of a class are listed. The base of a whole library has thousands."""
SUBCLASSES = 3
"""A base class's method is run on this many subclasses. Further ones mostly repeat them."""
CALLER_DEPTH = 6
"""Callers are followed this many levels up: main, run, train, epoch, step, update."""
CALLERS_A_LEVEL = 20
"""This many callers are kept at each level, since a level can be many times the last."""
CALLERS_OF_AN_UPDATE = 3
"""This many callers of an update are run, until one shows which optimizer it steps."""
CALLERS_OF_A_WRITE = 16
"""This many callers are run to decide a function's writes to its arguments, or to overrule it."""
CALLERS_OF_STATE = 4
"""This many callers are run for writes to weights, to state and to what may be no tensor."""
LOST_STEPS = 500
"""For each caller that a write is allowed, this many statements may run without reaching it."""
ENTRY_STEPS = 10_000
"""An entry that has run more statements is not run again for the sake of a further write."""
NESTING_OF_A_NETWORK = 3
"""A module with this many levels of the project's modules is taken for a whole network."""
OVERRULING_CALLERS = 8
"""This many callers are asked to refute what a function showed alone. Each costs a run."""
RELATED_FILES = 60
"""The updates of this many files around the named ones are run too."""
THOROUGH = 10
"""`--thorough` multiplies the limits on callers, paths, statements and modules by this."""

# Choosing paths

PATH_STEPS = {"train": 3_000, "framework": 2_000, "forward": 1_000, "screen": 500}
"""An entry of each mode may spend this many statements on paths that show nothing new."""
PATHS = 60
"""An entry gets this many paths even if each shows something new, as in a long chain of `elif`."""
STEPS_OF_STARTING = 50
"""A path that shows nothing new is charged this many more statements, so short ones end too."""
DEFINITIONS_BEHIND_A_TEST = 2
"""This many assignments are followed back from a test, to the decision that it depends on."""
TESTS_BEHIND_A_TEST = 8
"""At each assignment behind a test, this many further tests are followed."""
LONG_TEST = 200
"""A unit test that runs more statements gets no second path, which would repeat the tested code."""

# One run

STEPS = 60_000
"""A run may take this many statements: two updates of a large model, in about two seconds."""
BRIEF_STEPS = 8_000
"""A run about one module may take this many statements, as a library has thousands of modules."""
PROBING_STEPS = 12_000
"""A run that only seeks a way to a site may take this many statements, unless it finds a fault."""
IDLE_STEPS = 10
"""A statement that ran this many others, and did nothing to autograd, need not run again."""
DECORATOR_STEPS = 150
"""A decorator may take this many statements. One that takes more is writing documentation."""
CALL_DEPTH = 32
"""Calls are followed to this depth. Each takes a dozen or more of our own frames."""
NESTED_OBJECT_CALLS = 500
"""Modules are never nested this deep, so at this depth one of them is calling itself."""
PYTHON_FRAMES = 12_000
"""CPython's recursion limit is raised to this, for the deepest calls and the deepest syntax."""
RECURSION = 3
"""A function may call itself this often, since its base case can seldom be decided."""
HELPER_DEPTH = {False: 9, True: 3}
"""A forward pass follows harmless helpers to this depth. The key is whether the run is brief."""
FOLLOWED_MODULES = {False: 24, True: 8}
"""After this many modules in one forward pass, a class that was seen twice is not followed."""
LAYERS_IN_A_PASS = 2_000
"""After this many layers in a pass no Sequential is followed, as nested ones multiply."""
BUILT_MODULES = {False: 60, True: 12}
"""After this many modules, a class that was built twice is not built again."""
APPLY_STEPS = 25
"""`Module.apply` gets this many statements a submodule, as its function may walk the whole tree."""
APPLY_GRACE = 10
"""`Module.apply` gets the statements of this many more submodules, so a small tree has room."""
RECENT_EVENTS = 200
"""A step of an unseen optimizer searches this many events, since all would be quadratic."""
EXACT_ITERATIONS = 4
"""A loop or list that a constant makes longer is cut to two, which shows carried state."""
FURTHER_ROUNDS = 2
"""A cut loop may get this many more rounds, as a state that its first round detaches shows late."""
LOOPED_CONSTANTS = 8
"""A loop over more literals than this learns nothing new from the rest."""
COUNTED_MEMBERS = 64
"""`range(len(x))` reaches each member of a container that has at most this many."""
LIST_LENGTH = 400
"""A list keeps this many members, since its term is worked out from all of them each time."""
JOINED_LENGTH = 2_000
"""A sum of lists keeps this many members: more than the built networks have parameters."""
LITERAL_LENGTH = 200
"""A literal with more members is taken for a table of data, such as class names."""
PRODUCT_ROWS = 8
"""`itertools.product` gives this many rows, since it multiplies the iterations of its loop."""
COPY_DEPTH = 12
"""A `deepcopy` copies this many levels, which is more than any tree of modules has."""
FOLDED_NUMBER = 1 << 40
"""Larger constants are not computed with, so that none can grow without end."""
FOLDED_POWER = 64
"""A power, a shift or a repetition by more than this is not computed, as it could be huge."""
FOLDED_TEXT = 1_000
"""A string of more characters is not computed with, so that none can grow without end."""
MATCHED_TEXT = 100
"""A pattern is matched against a name only if neither has more characters than this."""
TERM_DEPTH = 4
"""A term covers this many levels of containers, since a container may hold itself."""
REMEMBERED_PIECES = 24
"""This many writes through views of one storage are kept apart, since each read walks them all."""
REMEMBERED_CUTS = 6
"""A value with no graph remembers this many cuts. A loss term passes through few."""
CONTAINER_DEPTH = 3
"""Tensors are sought through this many levels of containers, as in a list of tuples of states."""
CONTAINER_WIDTH = 24
"""At each traced expression, tensors are sought in this many members of a container."""
VISIBLE_OBJECTS = 3_000
"""Each print and each unseen call walks this many objects, to find what it may see."""

# Reading installed packages

FILES_SEARCHED_FOR_TORCH = 150
"""A package is taken to hold no layers if this many of its topmost files do not import torch."""
INSTALLED_TREES = 300
"""The trees of this many installed files are kept. A model with its helpers spans a few dozen."""
STAR_IMPORTS = 200
"""A module with more `import *` is a catalogue, whose folders are named after their classes."""
PACKAGE_CALL_STEPS = 25_000
"""A call into a package may take this many statements, enough for a U-Net, or it is unseen."""
PACKAGE_HELPER_STEPS = 1_500
"""A package's function that is given no tensor, module or class may take this many statements."""
PACKAGE_DEPTH = 24
"""Calls in a package may nest this much deeper, as its blocks lie below the project's own."""
PACKAGE_PATHS = 3
"""This many paths of an entry are run again with packages read, to see whether that helps."""
REVERSED_GUESSES = 10
"""This many guesses in a package are reversed, a run each, to see whether a hazard needs them."""

# Seeking a fix

CONTEXT_DEPTH = 6
"""This many enclosing calls tell apart the objects of one line, as in a factory of networks."""
FOLLOWED_CONTAINERS = 4
"""A value that lies deeper in containers than this counts as handed to unknown code."""
FLOWS_PER_INSTRUCTION = 6
"""A value that is followed forwards is told apart on this many ways to one instruction."""
FOLLOWED_ARGUMENTS = 40
"""The callers of this many parameters are asked whether they give a tensor up."""
PROOF_STEPS_A_STATEMENT = 15
"""A proof looks at this many objects and uses in the time that a run takes for one statement."""
FEWEST_PROOF_STEPS = 10_000
"""A proof gets this many steps before any run is made, which is what the shortest run costs."""
OWN_PROOF_STEPS = 150_000
"""The proof of an edit that has passed its run may always look at this many objects and uses."""
DATAFLOW_STEPS = 1_500_000
"""All proofs about one version of a program share this many further objects and uses."""
DATAFLOW_FILES = 400
"""All proofs about one version of a program may parse this many files."""
NAME_DEPTH = 3
"""An expression that a fix writes has at most this many dots, as longer ones are unreadable."""
LINE_LENGTHS = (79, 88, 100, 120)
"""A file is taken to follow the first of these usual limits that its longest line keeps to."""
NAMED_OBJECTS = 600
"""This many objects are searched for an expression by which a fix can name a value."""
DETACH_PLACES = 4
"""This many places are tried for one detach, nearest first. Each costs a run."""
CLONE_PLACES = 8
"""This many places are tried for one clone. Each costs a run."""
LATEST_READS = 2
"""A detach is also tried at this many latest reads, as a container may hide a function's last."""
SHARED_TERM_PLACES = 2
"""This many latest reads of a term that two losses share are tried.

Earlier ones are the first's.
"""
MOVE_ANCHORS = 2
"""An update is tried above this many earlier calls of `zero_grad`, nearest first."""
CALLS_IN_A_HOOK = 4
"""A framework's hook may lie this many calls above a write. One further out does much else."""
READS_IN_A_STORE = 40
"""This many expressions before a store are searched for those of its own statement."""
REPEATED_STATEMENTS = 10
"""A fix repeats at most this many statements of a forward pass. More are the author's to repeat."""
LOGGED_ENTRIES = 5
"""A run starts at this many outermost calls of a traceback, since each may lose its way."""
CANDIDATES = 40
"""This many candidate fixes are tried for one hazard."""
FIX_STEPS = 1_000_000
"""The runs that seek one finding's fix may take this many statements: sixteen of the longest."""
SHORTER_RUNS = 10
"""Runs that together are this many times shorter than the witness's are made before it."""
EDITS_IN_A_FIX = 8
"""One fix may have this many edits, as it may need one for each save or each backward pass."""
CROWDED_FILE = 20
"""With more open findings than this, a file's writes and carried graphs are repaired in batches."""
BATCHED_FINDINGS = 100
"""This many findings form a batch, which shares one fix, one hunk label and one diff."""
BATCH_ROUNDS = 3
"""A batch tries this many candidates of each finding, and leaves the rest to its own search."""
RERUNS = 20
"""This many of the runs through the edited code are made again for one candidate."""

# Proving a fix

SUMMARY_DEPTH = 12
"""Calls are read to this depth for what they keep. A deeper one is taken to keep everything."""
SUMMARY_ROUNDS = 4
"""Functions that call each other get this many rounds to settle, or count as keeping all."""
FILES_IN_IMPORT_GRAPH = 600
"""In a larger project, every file is taken to be part of the program, which saves parsing all."""
WRITE_FLOW_WORK = 30_000
"""The sizes of one function's states may add up to this. Past it, its writes stay open."""
LAYER_FACTORIES = 2
"""This many nested functions are followed to see which layer a field is given."""
FILES_OF_A_SMALL_PROGRAM = 30
"""Even in a large project, a script's own program is made out if it has at most this many files."""
QUOTED_IN_A_DOUBT = 60
"""A sentence quotes at most this many characters of code."""

# Memory and cores

CACHED_TEXT = 5_000_000
"""A cached outcome may have this many characters, as each of its fixes holds whole files."""
OBJECTS_OF_IMPORTS = 200_000
"""Outside an analysis, the collector waits for this many new objects."""
UNCOLLECTED_OBJECTS = 3_000_000
"""Analyses make this many objects, of about a hundred bytes, before any garbage is collected."""
YOUNG_OBJECTS = 10_000
"""After the first collection, the latest runs' garbage is collected at this many new objects."""
SURVIVING_OBJECTS = 2_000_000
"""Objects that have survived a collection are looked at again once there are this many."""
SURVIVING_IN_A_HUGE_PROJECT = 300_000
"""A huge project allows fewer before a search for a fix, whose proof may need all the room."""
KEPT_ENTRIES = 300
"""This many entries keep their runs in case of a further goal.

Each holds the trees that it read.
"""
LONG_WAVE = 2 * KEPT_ENTRIES
"""A wave with more entries than this keeps no runs."""
KEPT_EDITS = 60
"""This many edited projects are kept for further findings. Each holds the tree of a file."""
KEPT_EDITED_LINES = 40_000
"""Once the kept edits hold trees of more lines, the next finding starts with nothing kept."""
KEPT_RERUNS = 1_000
"""This many records of runs on edited projects are kept. Each is small."""
KEPT_TRACE_STEPS = 100_000
"""The traced runs that are kept may total this many statements, as each holds all its values."""
ENTRIES_A_WORKER = 100
"""A further worker needs this many entries to repay copying its trees and warming up."""
AWAITED_ENTRIES_A_WORKER = 30
"""While a person waits, a worker needs only this many entries: it saves time, if not CPU time."""
SCANNED_IN_ONE_PROCESS = 2 * 40 * TREE_LINES
"""A project of fewer characters is scanned in one process, which then keeps the trees."""
QUOTED_FROM_NOTEBOOK = 1_000_000
"""A fix quotes this many characters of a notebook. More can only be outputs, which would repeat."""
BATCH = 16
"""A worker takes this many tasks at once, since neighbouring tasks read the same files."""
