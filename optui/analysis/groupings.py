"""The groupings and their columns. The first frame needs this, so no pandas here."""

from dataclasses import dataclass, replace

from optui.analysis.work import MATMUL_TYPES
from optui.output.table import Column

PLACE_FIELDS = ("operator", "module", "module_path", "pass", "source", "annotation")
"""The fields of the task table that come from the host's events."""
OUTSIDE_MODULES = "(outside any module)"
MODULE_SEPARATOR = " > "
NAME = Column("name", "Name", essential=True)
TYPE = Column("type", "Type")
CORE = Column("core", "Core")
SHAPES = Column("input_shapes", "Input Shapes")
SHARE = Column("share", "Share", "share", 1, essential=True)
_TIMES = (
    Column("start_ms", "Start(ms)", "number", 3),
    Column("duration_us", "Duration(μs)", "number", 3, essential=True),
    SHARE,
    Column("wait_us", "Wait(μs)", "number", 3),
)
STEP = Column("step", "Step", "number")
RANK = Column("rank", "Rank", "number")
DEVICE = Column("device", "Device", "number")
_COMPUTING_DETAIL = (
    Column("block_dim", "Blocks", "number"),
    SHAPES,
    Column("input_dtypes", "Input Data Types"),
    Column("input_formats", "Input Formats"),
    Column("output_shapes", "Output Shapes"),
    Column("output_dtypes", "Output Data Types"),
    Column("output_formats", "Output Formats"),
)
_TOTALS = (
    Column("count", "Count", "number", essential=True),
    Column("total_us", "Total(μs)", "number", 1, essential=True),
    SHARE,
    Column("avg_us", "Avg(μs)", "number", 2),
    Column("median_us", "Median(μs)", "number", 2),
    Column("p99_us", "P99(μs)", "number", 2),
    Column("max_us", "Max(μs)", "number", 2),
    Column("min_us", "Min(μs)", "number", 2),
)


@dataclass(frozen=True)
class Grouping:
    key: str
    title: str
    label: str
    """Short, for the strip of keys."""
    communication: bool | None
    """Whether it covers the collectives or the computing tasks; None covers both."""
    keys: tuple[str, ...]
    """The fields that make a group. A comparison of single tasks also pairs by them."""
    columns: tuple[Column, ...]
    per_task: bool = False
    needs_host: bool = False
    only_types: str | None = None
    """A pattern, if it covers only the tasks of some types."""

    @property
    def time_key(self) -> str:
        return "duration_us" if self.per_task else "total_us"

    @property
    def key_columns(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.key in self.keys)

    @property
    def tasks(self) -> "Grouping":
        """The grouping that lists this one's tasks singly."""
        if self.communication is None:
            return PLACED_TASKS if self.needs_host else CATEGORISED_TASKS
        return GROUPINGS["hccl" if self.communication else "computing"]

    @property
    def has_category(self) -> bool:
        return any(column.key == CATEGORY.key for column in self.columns)


_LEADING_TYPE = replace(TYPE, essential=True)
INSIGHT_GROUPINGS = {
    grouping.key: grouping
    for grouping in (
        Grouping(
            "computing",
            "Computing Operator",
            "Computing",
            False,
            ("name", "type", "core"),
            (NAME, TYPE, CORE, *_TIMES, *_COMPUTING_DETAIL, STEP, RANK, DEVICE),
            per_task=True,
        ),
        Grouping(
            "computing-type",
            "Computing Operator Type",
            "Type",
            False,
            ("type", "core"),
            (_LEADING_TYPE, CORE, *_TOTALS),
        ),
        Grouping(
            "computing-shape",
            "Computing Operator Name and Input Shape",
            "Name+Shape",
            False,
            ("name", "input_shapes", "core"),
            (NAME, replace(SHAPES, essential=True), CORE, *_TOTALS),
        ),
        Grouping(
            "hccl",
            "HCCL Operator",
            "HCCL",
            True,
            ("name", "type"),
            (NAME, TYPE, CORE, *_TIMES, STEP, RANK, DEVICE),
            per_task=True,
        ),
        Grouping("hccl-type", "HCCL Operator Type", "HCCL type", True, ("type",), (_LEADING_TYPE, *_TOTALS)),
    )
}
"""MindStudio Insight's five."""

CATEGORY = Column("category", "Category", worded=True)
CATEGORIES = Grouping(
    "category", "Category", "Category", None, ("category",), (replace(CATEGORY, essential=True), *_TOTALS)
)
CATEGORISED_TASKS = Grouping(
    "category-tasks",
    "Tasks",
    "Tasks",
    None,
    ("name", "type", "core"),
    (NAME, TYPE, CATEGORY, CORE, *_TIMES[:3], SHAPES, STEP, RANK, DEVICE),
    per_task=True,
)

OPERATOR = Column("operator", "Operator")
MODULE = Column("module", "Module")
PASS = Column("pass", "Pass", worded=True)
SOURCE = Column("source", "Source")
ANNOTATION = Column("annotation", "Annotation")
INFERRED = Column("inferred_us", "Inferred(μs)", "number", 1)
_COUNT, _TOTAL = _TOTALS[:2]
_SELF = Column("self_us", "Self(μs)", "number", 1)

ROOFLINE = Grouping(
    "roofline",
    "Roofline",
    "Roofline",
    False,
    ("type", "input_shapes", "name"),
    (
        _LEADING_TYPE,
        replace(SHAPES, essential=True),
        _TOTAL,
        Column("tflop_per_s", "TFLOP/s", "number", 1, essential=True),
        Column("peak_percent", "Of Peak(%)", "number", 1, essential=True),
        Column("gb_per_s", "GB/s", "number"),
        Column("bandwidth_percent", "Of Bandwidth(%)", "number", 1),
        Column("roof", "Roof", worded=True),
        Column("flop_per_byte", "FLOP/Byte", "number", 1),
        replace(_COUNT, essential=False),
        replace(SHARE, essential=False),
        replace(NAME, essential=False),
    ),
    only_types=MATMUL_TYPES,
)


def _by_place(key: str, title: str, *columns: Column) -> Grouping:
    leading = [replace(column, essential=True) for column in columns]
    keys = tuple(column.key for column in columns)
    return Grouping(key, title, title, None, keys, (*leading, *_TOTALS, INFERRED), needs_host=True)


MODULE_TREE = Grouping(
    "module-tree",
    "Module Tree",
    "Tree",
    None,
    ("module_path",),
    (
        Column("tree", "Module", essential=True, prose=True, worded=(OUTSIDE_MODULES,)),
        _COUNT,
        _TOTAL,
        SHARE,
        _SELF,
        Column("forward_us", "Forward(μs)", "number", 1),
        Column("backward_us", "Backward(μs)", "number", 1),
        Column("module_path", "Path"),
    ),
    needs_host=True,
)
HOST_SPANS = Grouping(
    "host",
    "Host",
    "Host",
    None,
    ("name", "kind"),
    (
        NAME,
        Column("kind", "Kind", essential=True, worded=True),
        _COUNT,
        _TOTAL,
        replace(_SELF, essential=True),
        Column("device_us", "Device(μs)", "number", 1, essential=True),
        Column("avg_us", "Avg(μs)", "number", 2),
    ),
    needs_host=True,
)
PLACED_TASKS = Grouping(
    "tasks",
    "Tasks",
    "Tasks",
    None,
    ("name", "type", "core"),
    (
        *(NAME, TYPE, *_TIMES[:3], OPERATOR, MODULE, PASS, SOURCE, ANNOTATION),
        *(Column("inferred", "Inferred", worded=True), CATEGORY, CORE, SHAPES, STEP, RANK, DEVICE),
    ),
    per_task=True,
    needs_host=True,
)
GROUPINGS = INSIGHT_GROUPINGS | {
    grouping.key: grouping
    for grouping in (
        _by_place("module", "Module", MODULE, PASS),
        MODULE_TREE,
        _by_place("source", "Source", SOURCE),
        _by_place("annotation", "Annotation", ANNOTATION),
        HOST_SPANS,
        _by_place("operator", "Operator", OPERATOR),
        PLACED_TASKS,
        CATEGORIES,
        CATEGORISED_TASKS,
        ROOFLINE,
    )
}
GROUPINGS_BY_KEY = {
    **{str(number): (key,) for number, key in enumerate(INSIGHT_GROUPINGS, 1)},
    "6": ("module", MODULE_TREE.key),
    "7": ("source",),
    "8": ("annotation",),
    "9": (HOST_SPANS.key, "operator"),
    "0": (CATEGORIES.key, ROOFLINE.key),
}
"""The screen's number keys. Pressing one again goes on to its next grouping."""
DEFAULT_GROUPING = "computing-type"
STEP_PARTS = "step"
"""Only a comparison has this grouping. Its rows are parts of a step's time, and not tasks."""
