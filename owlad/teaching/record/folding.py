"""Fold the journal's ops into rows: a library call or a loop gives a row for each of its values that is used."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from owlad.maths.forms import Selected, Written
from owlad.teaching.notation import Name, is_hint, is_transpose, names_in
from owlad.teaching.record.calls import LibraryCall
from owlad.teaching.record.levels import Journal


class Row(NamedTuple):
    """The value with `number`, which is written as `formula` and is made from `operands`.

    `ops` are the ops whose reverse rules are its own, each as the number of its first output. If the row stands for a
    whole call, `members` are all the values of that `call`, and `outputs` are those of them that have rows.
    """

    number: int
    formula: Any = None
    operands: Sequence[int] = ()
    ops: Sequence[int] = ()
    call: LibraryCall | None = None
    members: Sequence[int] = ()
    outputs: Sequence[int] = ()


def fold(journal: Journal, numbers: Iterable[int], results: Iterable[int], depth: int) -> list[Row]:
    """The rows for the values `numbers`, which lie inside `depth` loops, and for all else that those read."""
    groups: dict[Any, list[int]] = {}
    for number in numbers:
        entry = journal.entries[number]
        if entry.op is not None:
            groups.setdefault(
                entry.calls[depth] if depth < len(entry.calls) else number - (entry.op.output or 0), []
            ).append(number)
    # From the last step back, so that each knows which of its values are needed.
    needed, used, rows = set(results), set(results), {}  # What only an inner derivative's rules need is not `used`.
    for key, members in sorted(groups.items(), key=lambda group: -group[1][-1]):
        call = key if type(key) is LibraryCall else None
        if call is not None and _is_folded(journal, call, members):
            found = _rows_of_call(journal, call, members, needed, used)
        else:
            found = _rows_of_ops(journal, call, members, needed)
        for row in found:
            rows[row.number] = row
            needed.update(row.operands)
            used.update(row.operands if row.call or not journal.entries[row.number].rule else ())
    return [rows.get(number) or Row(number) for number in sorted(needed | rows.keys())]


def _values(journal: Journal, members: list[int]) -> list[int]:
    """The members of a call that compute its value, and not an inner derivative of that."""
    return [number for number in members if journal.entries[number].level == journal.entries[members[0]].level]


def _is_folded(journal: Journal, call: LibraryCall, members: list[int]) -> bool:
    """False if the call is only a way to spell one op, which is then a step like any other."""
    if call.is_loop or len({journal.outputs(number).start for number in _values(journal, members)}) > 1:
        return True
    if len(journal.outputs(members[0])) > 1 and not call.is_op:
        return True
    takes_its_arguments = set(_reads(journal, members[0])) <= {name.step for name in names_in(call.invocation)}
    return not (takes_its_arguments or _is_operator(journal.entries[members[0]].op))


def _is_operator(op: Any) -> bool:
    """Whether an op is written more briefly than as a call: with a symbol, an index, or as a transpose."""
    return (
        bool(op.spec.symbol or op.spec.operator) or type(op.spec.structure) in (Selected, Written) or is_transpose(op)
    )


def _reads(journal: Journal, number: int) -> list[int]:
    op = journal.entries[number].op
    return [name.step for name in names_in(journal.without_hints(op))] if op else []


def _rows_of_ops(journal: Journal, call: LibraryCall | None, members: list[int], needed: set[int]) -> list[Row]:
    """A row for each value. The op that a call stands for goes under the call's name, unless it has an operator."""
    rows: list[Row] = []
    for number in members:
        entry, outputs = journal.entries[number], journal.outputs(number)
        assert entry.op is not None
        if number not in needed and (entry.is_read or is_hint(entry.op) or (call and call.is_conversion)):
            continue
        formula: Any = journal.without_hints(entry.op)
        operands = _reads(journal, number)
        if call and number < journal.outputs(members[0]).stop and not _is_operator(formula):
            formula = call.invocation._replace(result=f"{{}}[{entry.op.output}]" if len(outputs) > 1 else "{}")
            operands = [name.step for name in names_in(formula)]
        is_first = journal.owns(entry.value) and not any(outputs.start in row.ops for row in rows)
        rows.append(Row(number, formula, list(dict.fromkeys(operands)), [outputs.start] if is_first else []))
    return rows


def _rows_of_call(
    journal: Journal, call: LibraryCall, members: list[int], needed: set[int], used: set[int]
) -> list[Row]:
    """A row for each value of the call that is needed. Each hidden op goes to the first row that depends on it."""
    values = members if call.is_loop else _values(journal, members)
    results = [number for number in values if number in used]
    if not results and not (call.is_conversion and needed.isdisjoint(members)):
        results = [number for number in values if number in call.variables] or values[-1:]
    outputs = sorted({*results, *needed.intersection(members)})
    arguments = [name.step for name in names_in(call.invocation)]
    captured: list[int] = []
    hidden, taken = set(members) - set(outputs), set[int]()
    rows = []
    for output in outputs:
        ops, read = _trace_back(
            journal, output, hidden, taken if journal.owns(journal.entries[output].value) else set()
        )
        varying = [number for number in read if journal.owns(journal.entries[number].value)]
        captured += [number for number in varying if number not in (*arguments, *outputs, *captured)]
        result = _which_result(journal, call, values, results, output)
        formula = call.invocation._replace(result=result, captured=list(map(Name, captured)))
        operands = list(dict.fromkeys([*arguments, *captured, *varying]))
        rows.append(Row(output, formula, operands, ops, call, members, outputs))
    return rows


def _trace_back(journal: Journal, output: int, hidden: set[int], taken: set[int]) -> tuple[list[int], list[int]]:
    """The ops that lead to `output` through `hidden` values and are not yet `taken`, and the other values they read."""
    ops, read, pending = [], set(), [output]
    while pending:
        number = pending.pop()
        if number != output and number not in hidden:
            read.add(number)
        elif (first := journal.outputs(number).start) not in taken:
            taken.add(first)
            ops.append(first)
            pending += _reads(journal, number)
    return sorted(ops), sorted(read)


def _which_result(journal: Journal, call: LibraryCall, values: list[int], results: list[int], number: int) -> str:
    """How to say which of a call's values `number` is, with {} in place of the call."""
    if not call.is_loop and journal.entries[number].level > journal.entries[values[0]].level:
        return "derivative of {}"
    if number in call.variables:
        return f"{call.variables[number]} of {{}}" if len(call.variables) > 1 else "{}"
    is_whole = results == [number] and (journal.owns(journal.entries[number].value) or number == values[-1])
    return "{}" if is_whole else "part of {}"
