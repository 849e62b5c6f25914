"""A load's result as a table."""

from collections.abc import Iterator

from optui.output.table import Column, RecordTable, Table
from optui.output.text import plural
from optui.serving.figures import LATENCIES, STATISTICS, LoadResult

_REASONS_SHOWN = 5
_COLUMNS = (
    Column("completed", "Completed", "number"),
    Column("failed", "Failed", "number"),
    Column("duration", "Duration(s)", "number", 2),
    Column("request_throughput", "Requests/s", "number", 2),
    Column("output_throughput", "Output tokens/s", "number", 1),
    Column("total_token_throughput", "All tokens/s", "number", 1),
    Column("total_input_tokens", "Input tokens", "number"),
    Column("total_output_tokens", "Output tokens", "number"),
    *(
        Column(f"{statistic}_{latency}_ms", f"{statistic.title()} {latency.upper()}(ms)", "number", 2)
        for latency in LATENCIES
        for statistic in STATISTICS
    ),
)


def load_table(result: LoadResult) -> Table:
    notes = [*failure_notes(result), *result.cautions, result.lag.caution()]
    return RecordTable(_COLUMNS, [result.figures], filter(None, notes))


def load_listing(result: LoadResult) -> Table:
    """The same figures with one on each line, since twenty columns fit no terminal."""
    rows = [
        {"figure": column.title, "value": column.show(result.figures.get(column.key)), "name": column.key}
        for column in _COLUMNS
    ]
    columns = (Column("figure", "Figure"), Column("value", "Value", "number"), Column("name", "Name"))
    return RecordTable(columns, rows, load_table(result).notes)


def failure_notes(result: LoadResult) -> Iterator[str]:
    reasons = list(result.failures.items())
    for reason, count in reasons[:_REASONS_SHOWN]:
        yield f"{plural(count, 'request')} failed. {reason}"
    if others := sum(count for _, count in reasons[_REASONS_SHOWN:]):
        yield f"{plural(others, 'request')} failed for other reasons."
