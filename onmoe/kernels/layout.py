"""Every array of a model, declared once for the kernels, the allocator and the model file.

A change to `SAVED` or its records is a change of the file format.
"""

from typing import Any

import numpy as np

from onmoe.kernels.handle import Spec, attacher
from onmoe.kernels.hierarchy import SUBTREE
from onmoe.kernels.tuning import TUNING

MAX_CLASSES = 1000
MAX_ROW = 1 << 17  # values in one row
MAX_FEATURES = 1 << 17  # tracked at once; beyond it the rarest make way
OPEN_FEATURES = 1 << 12  # beyond it a feature must be seen twice to be tracked
DOOR = 1 << 16  # features remembered as seen once
CURVED_FEATURES = 128  # numeric features that get hat functions
KNOTS = 48  # hat functions of one feature
BINNED_FEATURES, BINS = 8, 128  # mostly-zero features whose exact values get weights
INPUTS_PER_VALUE = 5  # presence, value, two hats and a bin
VIEW = 32  # dimensions of the gates
MEMORY_INPUTS = 1 << 20  # inputs of past rows kept for rehearsal
GROUP = 64  # past rows that are searched together
EVENTS = 64
LEVELS = 16  # ranges of the prediction, each with its own noise
REACH = 3  # experts that a row reaches
K = 2  # of those, experts that learn it

# The opinions that are pooled. Without memory there are only those before CONCEPT.
MEMBERS = (
    "tracker",
    "recent",
    "follower",
    "concept",
    "near",
    "neighbours",
    "linear",
    "routed",
    "density",
)
TRACKER, RECENT, FOLLOWER, CONCEPT, NEAR, NEIGHBOURS, LINEAR, ROUTED, DENSITY = range(9)
# Bit i of `core.without` switches member i off, for ablations and batch fits. So do these:
ERROR_TERM, GATES, HIERARCHY, POOL_LEARNING = range(16, 20)
# Each context has a pool of its own.
CALM, JUST_RETURNED = range(CONTEXTS := 2)
# The shared nets, where concept j is net CONCEPT_NET + j, and their rows of `activations`.
TRACKER_NET, STUDENT_NET, CONCEPT_NET = range(3)
# Further rows of `activations`. The i-th expert reached has REACHED + i.
SPARE, FORMER, REACHED = 3, 4, 5
# Rows of `views`: the current row, a row from memory, and working space.
NOW, PAST, TEMPORARY = range(3)
EVENT_KINDS = ("expert born", "expert recycled", "concept born", "concept returned", "rescaled")
EXPERT_BORN, EXPERT_RECYCLED, CONCEPT_BORN, CONCEPT_RETURNED, RESCALED = range(5)


def _record(**fields: Any) -> np.dtype:
    return np.dtype(list(fields.items()))


ENTRY = _record(key="i8", value="f8")
INPUT = _record(row="u4", value="f4")
SCALE = _record(
    center="f8",
    inverse="f8",  # 1 / standard deviation; 0 while there is no spread
    variance="f8",
    count="f8",
    strain="f8",  # recent mean of z^2
    last="f8",
    low="f8",  # low and high bound the current run of close values
    high="f8",
    rising="i1",
    doubts="i1",  # restarts because the values had shrunk
    far="i2",  # consecutive values out of all range
    turns="i4",  # changes of direction within the run
)
FEATURE = _record(
    key="i8",
    hits="f8",  # rows in which it was present
    zeros="f8",  # rows in which it was zero, while a flag
    first="f8",  # its one value other than zero, while a flag
    flag_row="u4",
    value_row="u4",  # 0 for none
    relevance="f4",
    numeric="i1",
    knots="i1",  # hat rows that follow value_row
    binned="i1",  # BINS more rows follow those
    dim="i1",  # 1 + its dimension of the view, negated if it enters negated; 0 for none
    scale=SCALE,
)
QUEUED_ROW = _record(
    start="i8",
    count="i8",
    target="f8",
    weight="f8",
    # What the model made of the row. A twin cannot find that out, so it is told.
    error="f4",  # of the served prediction, in units of the target's spread; -1 if unknown
    missed="i4",  # whether the served interval missed
    pools=("f4", (CONTEXTS, len(MEMBERS))),
)
PAST_ROW = _record(
    start="i4", count="i4", target="f4", weight="f4", energy="f4", concept="i4", experts=("i2", K)
)
EXPERT = _record(
    born="i8",
    last_won="i8",
    wins="f8",  # decayed over the whole stream
    rows="f8",  # won by it and its ancestors
    loss="f4",
    noise="f4",
)
CONCEPT_RECORD = _record(
    born="i8",
    last_used="i8",
    rows="i8",
    worth="i8",  # how long it may sit unused, relative to the others
    loss="f8",
    evidence="f4",  # that it, and not the current concept, made the latest rows
    alarm="f4",  # that it did not make them
)
EVENT = _record(row="i8", kind="i4", subject="i4")
CORE = _record(
    # Fixed at construction
    classify="i8",
    hidden="i8",
    expert_budget="i8",
    concept_budget="i8",
    memory="i8",
    delay="i8",
    horizon="i8",  # rows ahead that it must predict: the delay, which a twin has too
    without="i8",
    miss_rate="f8",
    seed="u8",
    # Counts
    stored="i8",  # rows put into the queue
    learned="i8",  # of those, rows learned; the rest wait for their labels
    entries="i8",
    labels="i8",  # classes among the stored rows
    classes="i8",  # classes among the learned rows
    features="i8",
    curved="i8",
    binned="i8",
    viewed="i8",
    dims="i8",
    weight_rows="i8",
    experts="i8",
    concepts="i8",
    events="i8",
    # Cursors
    draws="u8",
    oldest="i8",  # the first row that memory still holds whole
    past_end="i8",
    concept="i8",
    former="i8",
    alarm_since="i8",
    returned="i8",
    averaged_row="i8",
    eviction_hand="i8",
    last_label="i8",
    # Running statistics
    mean_weight="f8",
    mean_strength="f8",
    former_share="f8",
    residual="f8",
    mean_residual="f8",
    pool_variance="f8",
    volatility="f8",  # how much larger than expected the latest errors were
    persistence="f8",  # how far that carries over to the next error
    log_margin="f8",
    level_noise=("f4", LEVELS),
    target=SCALE,
)
# The sizes that grow with the stream. A kernel that is short of room says how much it wants.
GROWING = (
    "features",
    "weight_rows",
    "classes",
    "dims",
    "past_inputs",
    "queue",
    "entries",
    "count",
    "nets",
)
WORK = _record(
    indexed="i8",  # `buckets` and `chain` are filled
    consulted="i8",  # `row` has been through the members since anything last changed
    count="i8",  # entries in `row`
    ordered="i8",  # entries in `order`
    unsettled="i8",  # learning `row` may admit or promote a feature
    inputs="i8",
    energy="f8",
    view_inputs=("i8", 2),
    view_energy=("f8", 2),
    optimism="f8",
    reached="i8",
    context="i8",
    base="f8",  # the estimate that a regressor's other opinions are offsets from
    noise="f8",
    former_share="f8",
    wanted=_record(**dict.fromkeys(GROWING, "i8")),
)

_GAUSSIAN = ("gaussian_rows", "view")
SAVED: dict[str, Spec] = {
    "core": (CORE, ()),
    "features": (FEATURE, ("features",)),
    "door": ("u4", ("door",)),
    "view_keys": ("i8", ("dims",)),
    "queue": (QUEUED_ROW, ("queue",)),
    "entries": (ENTRY, ("entries",)),
    "memory": (PAST_ROW, ("memory",)),
    "past_inputs": (INPUT, ("past_inputs",)),
    "points": ("f4", ("groups", "view_rows", "group")),
    "metric": ("f4", ("view",)),
    "weights": ("f4", ("nets", "weight_rows", "width")),
    "heads": ("f4", ("nets", "classes", "hidden")),
    "gains": ("f4", ("weight_rows",)),
    "handover": ("f4", ("handover_rows",)),
    "noise": ("f4", ("noise_rows",)),
    "concepts": (CONCEPT_RECORD, ("concepts",)),
    "experts": (EXPERT, ("experts",)),
    "local_weights": ("f4", ("experts", "view_rows", "width")),
    "local_heads": ("f4", ("experts", "classes", "hidden")),
    "local_gains": ("f4", ("view_rows",)),
    "gates": ("f4", ("nodes", *_GAUSSIAN)),
    "class_gates": ("f4", ("regions", "classes", *_GAUSSIAN)),
    "class_counts": ("f4", ("regions", "outputs")),
    "within": ("f4", _GAUSSIAN),
    "stream": ("f4", _GAUSSIAN),
    "slopes": ("f4", ("classes", "view")),
    "intercepts": ("f4", ("outputs",)),
    "links": ("f4", ("experts", "experts")),
    "children": ("i4", ("experts", "pair")),
    "recent": ("f4", ("outputs",)),
    "followers": ("f4", ("classes", "outputs")),
    "pools": ("f4", ("contexts", "pool_rows", "lanes")),
    "pool_drifts": ("f4", ("contexts", "lanes")),
    "events": (EVENT, ("events",)),
}
SCRATCH: dict[str, Spec] = {
    "tuning": (TUNING, ()),
    "work": (WORK, ()),
    "buckets": ("i4", ("buckets",)),
    "chain": ("i4", ("features",)),
    "order": ("i4", ("count",)),
    "row": (ENTRY, ("count",)),
    "slots": ("i4", ("count",)),
    "inputs": (INPUT, ("inputs",)),
    "views": ("f4", ("trio", "view")),
    "view_inputs": (INPUT, ("pair", "view_rows")),
    "activations": ("f4", ("lanes", "width")),
    "gradient": ("f4", ("width",)),
    "opinions": ("f4", ("lanes", "outputs")),
    "linear_opinion": ("f4", ("outputs",)),
    "pooled": ("f4", ("outputs",)),
    "votes": ("f4", ("pair", "lanes")),
    "slope": ("f4", ("lanes",)),
    "frontier": ("i4", ("candidates",)),
    "scores": ("f4", ("candidates",)),
    "best": ("i4", ("lanes",)),
    "reached": ("i4", ("lanes",)),
    "reached_scores": ("f4", ("lanes",)),
    "shares": ("f4", ("lanes",)),
    "link_sums": ("f4", ("experts", "experts")),
    "subtrees": (SUBTREE, ("experts",)),
}
MODEL = SAVED | SCRATCH
attach_model = attacher("Model", MODEL)

RESULT = _record(prediction="f8", margin="f8", expert="i4", concept="i4")
KNOWN = (
    "dict",
    "str",
    "int",
    "bool",
    "float",
    "float64",
    "float32",
    "int64",
    "none",
    "keys",
    "categories",
)
# Rows on their way in. Without `offsets` they are a table, in which row i has `keys[j]` with the
# value at `i * steps[0] + j * steps[1]`. With them, it has the keys and values from `offsets[i]`.
BATCH: dict[str, Spec] = {
    "keys": ("i8", ("keys",)),
    "values": ("f8", ("values",)),
    "steps": ("i8", ("pair",)),
    "offsets": ("i8", ("rows",)),
    "targets": ("f8", ("rows",)),
    "weights": ("f8", ("rows",)),
    "results": (RESULT, ("rows",)),
    "probabilities": ("f8", ("rows", "classes")),
    "span": ("i8", ("pair",)),  # the next row to run, and the row to stop at
    # For reading a dict: addresses of types and memos, and of the names that `keys` stand for
    "known": (_record(**dict.fromkeys(KNOWN, "i8")), ()),
    "names": ("i8", ("keys",)),
    "cursor": ("i8", ("four",)),
}
attach_batch = attacher("Batch", BATCH)
