"""A manifest's `program` at one set of sizes, as a Python function that enqueues its launches.

In that function `b3` is the buffer in slot 3, `m3` its memory if that is the host's own, and `x3`
its one element, or None while that has not been read. `k2` is the kernel object of launch 2, and
`t1` a moving name. `event` is that of the last launch, or None once the host has waited for it.
A step of a loop sets only the arguments that change.
"""

from __future__ import annotations

import functools
import struct
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from castwise.backends.opencl.manifest import (
    Launch,
    Manifest,
    PortEntry,
    SizeFormula,
    Statement,
    compute,
    names_in,
    statements_in,
)
from castwise.errors import ArgumentError, Error, IRError, failed_check
from castwise.runtime.binding import cl
from castwise.runtime.code import Code
from castwise.runtime.data import DeviceData
from castwise.runtime.device import Backlog, Device
from castwise.runtime.formulas import Formulas
from castwise.runtime.kernel_cache import BuiltKernel, set_pointer
from castwise.runtime.pacing import Fuel, Pace

_PACK = {4: struct.Struct("=i").pack, 8: struct.Struct("=q").pack}
_UNPACK = {"bool": "=?", "i32": "=i", "i64": "=q"}
_ZERO = np.zeros(1, np.int32)


class HostProgram:
    """Each of its two functions takes the slots of a `Plan`, with the arguments filled in."""

    def __init__(
        self,
        device: Device,
        manifest: Manifest,
        kernels: Mapping[str, BuiltKernel],
        sizes: Mapping[str, int],
        in_place: bool,
    ) -> None:
        self._writer = functools.partial(_Writer, device, manifest, kernels, sizes, in_place)

    @functools.cached_property
    def into_buffers(self) -> Callable[[list[Any]], list[Any]]:
        """Gives each result's `DeviceData`, which the device may yet have to fill."""
        return self._writer(results_on_host=False).function()

    @functools.cached_property
    def into_memory(self) -> Callable[[list[Any]], list[Any]]:
        """Gives each result as an array. It needs a device that works on the host's memory."""
        return self._writer(results_on_host=True).function()


def _failure(raises: Sequence[str], number: int) -> Error:
    return failed_check(raises[min(max(number, 1), len(raises)) - 1])


def _explain_overflow(error: BaseException) -> None:
    if isinstance(error, struct.error):
        raise ArgumentError("a size is too large for a kernel's indices") from None


def _read(device: Device, buffer: Any, size: int) -> Any:
    """An argument may be a pointer to the host's memory, and not a buffer."""
    if type(buffer) is cl.SVM:
        return buffer.mem
    memory = np.empty(size, np.uint8)
    device.transfers.read(buffer, memory)
    return memory


def _tested(statement: Statement) -> int | None:
    """The buffer whose element the host reads."""
    slot: int | None = statement.get("source" if statement["do"] == "bind" else "flag")
    return slot


def _with_early_checks(manifest: Manifest) -> list[Statement]:
    """A result that stands for an error is checked before the first loop or check that follows it.

    What follows may otherwise fail for another reason, or never end.
    """
    program = manifest.program or []
    written_at = {
        slot: position
        for position, outer in enumerate(program)
        for each in statements_in([outer])
        for slot in each.get("writes", [each.get("target")])
    }
    pending = {
        port.buffer: {"do": "check", "when": [], "flag": port.buffer, "raises": [port.raises]}
        for port in manifest.results
        if port.raises
    }
    checked: list[Statement] = []
    for position, statement in enumerate(program):
        if statement["do"] not in ("launch", "move"):
            ready = [slot for slot in pending if written_at.get(slot, -1) < position]
            checked += map(pending.pop, ready)
        checked.append(statement)
    return [*checked, *pending.values()]


class _Writer:
    def __init__(
        self,
        device: Device,
        manifest: Manifest,
        kernels: Mapping[str, BuiltKernel],
        sizes: Mapping[str, int],
        in_place: bool,
        *,
        results_on_host: bool,
    ) -> None:
        self.device, self.manifest, self.kernels, self.sizes = device, manifest, kernels, sizes
        self.code = Code("slots")
        self.formulas = Formulas(self.code, sizes)
        self.program, self.results_on_host = _with_early_checks(manifest), results_on_host
        every = list(statements_in(self.program))
        self.moves = [{s["source"], s["target"]} for s in every if s["do"] == "move"]
        self.moved: set[int] = set().union(*self.moves)
        outermost = set(map(id, self.program))
        self.late = {k: s for k, s in manifest.sizing_binds().items() if id(s) not in outermost}
        """The slots that get a new buffer at each run of a bind in a loop or a branch."""
        self.arguments = {port.buffer: port for port in manifest.arguments}
        self.results = [port.buffer for port in manifest.results]
        every = [s for s in every if s["do"] != "rounds" or not self._sure_fuel(s)]
        self.tested = self._joined(slot for s in every if (slot := _tested(s)) is not None)
        self.cleared = {s["flag"] for s in every if s["do"] == "rounds"}
        self.hosted = self._joined(self.results) if results_on_host else set()
        """The slots that lie in the host's memory, which is then read with no copy."""
        if in_place:
            self.hosted |= self.tested - self.arguments.keys() - self._joined(self.results)
        self.paces: dict[int, int] = {}
        """The number of each loop that must be held back, by its id."""

    def _joined(self, slots: Iterable[int]) -> set[int]:
        """With all the slots whose buffers can end up in them."""
        found, size = set(slots), -1
        while size < (size := len(found)):
            found.update(*(pair for pair in self.moves if pair & found))
        return found

    def function(self) -> Callable[[list[Any]], list[Any]]:
        code, device = self.code, self.device
        used = [self._slots_of(statement) for statement in self.program]
        last_use = {slot: k for k, slots in enumerate(used) for slot in slots}
        code.add(*(f"b{slot} = slots[{slot}]" for slot in self.arguments if slot in last_use))
        code.add(*(f"x{slot} = None" for slot in sorted(self.tested)), "event = None")
        code.add(*(f"b{slot} = None" for slot in self.late))
        made = {*self.arguments, *self.late}
        with code.block("try"):
            for position, (statement, slots) in enumerate(zip(self.program, used)):
                self._allocate(slots - made)
                made |= slots
                self._outermost(statement)
                done = slots - self.hosted - {*self.arguments, *self.results}
                code.add(*(f"del b{slot}" for slot in sorted(done) if last_use[slot] == position))
            self._allocate(set(self.results) - made)
            if waits := self.hosted or self.results_on_host:
                code.add(self._wait())
        with code.block("except BaseException as error"):
            if waits:  # even after a Ctrl-C: kernels are using memory that is about to be freed
                code.add(f"{code.name(device.finish)}()")
            code.add(f"{code.name(_explain_overflow)}(error)", "raise")
        if not waits:
            backlog, queue = code.name(device.backlog), code.name(device.queue)
            launches = len(self.manifest.launches) + bool(self.paces) * Backlog.LAUNCHES // 4
            code.add(f"{backlog}.room -= {launches}")
            code.add(f"if {backlog}.room < 0: {backlog}.catch_up({queue})")
        code.add(f"return [{', '.join(map(self._result, self.manifest.results))}]")
        try:
            return code.function()
        except SyntaxError as error:
            raise IRError(f"the host's loops and branches nest too deeply: {error.msg}") from None

    def _result(self, port: PortEntry) -> str:
        name, slot = self.code.name, port.buffer
        shape = f"({''.join(f'{self.formulas.spell(extent)}, ' for extent in port.shape)})"
        if self.results_on_host:
            return f"{name(port.storage.decode)}(m{slot}, {shape})"
        return f"{name(DeviceData)}({name(self.device)}, b{slot}, {shape}, {name(port.storage)})"

    def _slots_of(self, outer: Statement) -> set[int]:
        slots: set[int | None] = set()
        for each in statements_in([outer]):
            slots.update(map(each.get, ("flag", "source", "target")))
            if each["do"] == "launch":
                parameters = self.manifest.launches[each["launch"]].parameters
                slots.update(p.get("buffer", p.get("scalar")) for p in parameters)
        return {slot for slot in slots if slot is not None}

    def _allocate(self, slots: set[int]) -> None:
        code, device = self.code, self.device
        for slot in sorted(slots):
            size = self.formulas.spell(["max", 0, self.manifest.buffers[slot].bytes])
            buffer = f"{code.name(device.pool.buffer)}({size})"
            if slot in self.hosted:
                code.add(f"m{slot} = {code.name(device.pool.host)}({size})")
                lent = f"{code.name(device.lend)}(m{slot}, {cl.mem_flags.READ_WRITE:d})"
                buffer = f"{lent} if m{slot}.size else {buffer}"
            code.add(f"b{slot} = {buffer}")
            if slot in self.hosted and slot in self.cleared:  # now, when that needs no wait
                code.add(f"m{slot}.fill(0)", f"x{slot} = 0")

    def _outermost(self, outer: Statement) -> None:
        """Its launches get kernel objects of their own, on which most arguments are set once."""
        code, every = self.code, list(statements_in([outer]))
        numbers = [each["launch"] for each in every if self._launches(each)]
        kernels = {k: self.kernels[self.manifest.launches[k].kernel] for k in numbers}
        for number, kernel in kernels.items():
            code.add(f"k{number} = {code.name(kernel.take)}()")
            self._set_arguments(number, changing=False)
        for each in filter(self._needs_pace, every):
            number = self.paces[id(each)] = len(self.paces)
            code.add(f"pace{number}, room{number} = {code.name(Pace)}(), {Pace.FIRST}")
        self._write([outer])
        code.add(*(f"{code.name(each.spares.append)}(k{k})" for k, each in kernels.items()))

    def _launches(self, statement: Statement) -> bool:
        """Whether it is a launch that can have work."""
        if statement["do"] != "launch":
            return False
        items = self.manifest.launches[statement["launch"]].items
        return self.formulas.moves(items) or compute(items, self.sizes) > 0

    def _needs_pace(self, statement: Statement) -> bool:
        return statement["do"] == "loop" and any(self._own_launches(statement["body"]))

    def _own_launches(self, body: Sequence[Statement]) -> Iterator[bool]:
        """Those in an inner loop follow that loop's pace."""
        for each in body:
            yield self._launches(each)
            if each["do"] != "loop":
                for key in ("body", "then", "otherwise"):
                    yield from self._own_launches(each.get(key, ()))

    def _set_arguments(self, number: int, *, changing: bool) -> None:
        code, kernel = self.code, f"k{number}"
        for position, parameter in enumerate(self.manifest.launches[number].parameters):
            if "size" in parameter:
                if self.formulas.moves(parameter["size"]) == changing:
                    size, pack = self.formulas.spell(parameter["size"]), _PACK[parameter["bytes"]]
                    code.add(f"{kernel}._set_arg_buf({position}, {code.name(pack)}({size}))")
            elif "scalar" in parameter:
                if not changing:
                    part = slice(parameter["offset"], parameter["offset"] + parameter["bytes"])
                    value = f"b{parameter['scalar']:d}[{code.name(part)}]"
                    code.add(f"{kernel}._set_arg_buf({position}, {value})")
            elif ((slot := parameter["buffer"]) in self.moved or slot in self.late) == changing:
                if self.device.takes_pointers and (slot in self.hosted or slot in self.arguments):
                    code.add(f"{code.name(set_pointer)}({kernel}, {position}, b{slot})")
                else:
                    code.add(f"{kernel}.set_arg({position}, b{slot})")

    def _wait(self) -> str:
        """An expression that is None."""
        return f"(event := event and {self.code.name(self.device.wait)}(event))"

    def _element(self, slot: int) -> str:
        """An expression that waits for the device only if a launch has written the buffer since."""
        code, device = self.code, self.device
        layout = struct.Struct(_UNPACK[self.manifest.buffers[slot].dtype])
        if slot in self.hosted:
            memory = f"{self._wait()} or m{slot}"
        elif slot in self.arguments and self.arguments[slot].scalar:
            memory = f"b{slot}"
        else:
            memory = f"{code.name(_read)}({code.name(device)}, b{slot}, {layout.size})"
        read = f"(x{slot} := {code.name(layout.unpack_from)}({memory})[0])"
        return f"({read} if x{slot} is None else x{slot})"

    def _test(self, statement: Statement) -> str:
        tests = list(map(self.formulas.spell, statement["when"]))
        if statement["flag"] is not None:
            tests.append(self._element(statement["flag"]))
        return " and ".join(tests) or "True"

    def _write(self, body: Sequence[Statement]) -> None:
        for statement in body:
            _WRITERS[statement["do"]](self, statement)

    def launch(self, statement: Statement) -> None:
        if not self._launches(statement):
            return
        code, number = self.code, statement["launch"]
        launch = self.manifest.launches[number]

        def enqueue(items: str) -> None:
            self._set_arguments(number, changing=True)
            call, queue = code.name(cl.enqueue_nd_range_kernel), code.name(self.device.queue)
            code.add(f"event = {call}({queue}, k{number}, {items}, ({launch.group:d},))")
            self._record(launch)
            code.add(*(f"x{slot} = None" for slot in statement["writes"] if slot in self.tested))

        if self.formulas.moves(launch.items):
            with code.block(f"if (items := {self.formulas.spell(launch.items)}) > 0"):
                enqueue(f"(items + -items % {launch.group:d},)")
        else:
            items = compute(launch.items, self.sizes)
            enqueue(code.name((items + -items % launch.group,)))

    def _record(self, launch: Launch) -> None:
        if (recorder := self.device.recorder) is not None:
            name, sizes = self.code.name, [each.get("size", 0) for each in launch.parameters]
            moving = filter(self.formulas.moves, sorted(names_in(["+", launch.items, *sizes])))
            values = "".join(f"({name(each)}, {self.formulas.spell(each)}), " for each in moving)
            self.code.add(f"{name(recorder.launched)}({name(launch)}, event, ({values}))")

    def loop(self, statement: Statement) -> None:
        code, head = self.code, "while True"
        if statement["count"] is not None:
            count = self.formulas.spell(statement["count"])
            head = f"for {self.formulas.define(statement['counter'])} in range({count})"
        with code.block(head):
            if statement["flag"] is not None:
                code.add(f"if not {self._element(statement['flag'])}: break")
            self._write(statement["body"])
            if (k := self.paces.get(id(statement))) is not None:
                code.add(f"if not (room{k} := room{k} - 1): room{k} = pace{k}.catch_up(event)")

    def branch(self, statement: Statement) -> None:
        with self.code.block(f"if {self._test(statement)}"):
            self._write(statement["then"])
        with self.code.block("else"):
            self._write(statement["otherwise"])

    def bind(self, statement: Statement) -> None:
        value, below = self._element(statement["source"]), self.formulas.spell(statement["below"])
        name = self.formulas.define(statement["name"])
        self.code.add(f"{name} = max(0, min({value}, {below} - 1))")
        self._allocate({slot for slot, bind in self.late.items() if bind is statement})

    def check(self, statement: Statement) -> None:
        code, number = self.code, 1 if statement["flag"] is None else f"x{statement['flag']}"
        error = code.name(functools.partial(_failure, statement["raises"]))
        code.add(f"if {self._test(statement)}: raise {error}({number})")

    def move(self, statement: Statement) -> None:
        a, b = statement["source"], statement["target"]
        for letter in "b" + "m" * (a in self.hosted) + "x" * (a in self.tested):
            self.code.add(f"{letter}{a}, {letter}{b} = {letter}{b}, {letter}{a}")

    def _items_of(self, rounds: Statement) -> SizeFormula:
        launches = (each["launch"] for each in rounds["body"] if each["do"] == "launch")
        return ["+", *(self.manifest.launches[number].items for number in launches)]

    def _sure_fuel(self, rounds: Statement) -> int:
        """That of a short round which is known to be the only one, or else 0."""
        amounts = self._items_of(rounds), rounds["below"], rounds["work"]
        if any(map(self.formulas.moves, amounts)):
            return 0
        items, below, work = (compute(each, self.sizes) for each in amounts)
        fuel = Fuel(self.device).first(items, below)
        return fuel if 0 <= work <= fuel else 0

    def rounds(self, statement: Statement) -> None:
        code, spell, slot = self.code, self.formulas.spell, statement["flag"]
        counter, fuel = (self.formulas.define(statement[key]) for key in ("counter", "fuel"))
        if enough := self._sure_fuel(statement):  # the host need not wait for the flag
            code.add(f"{counter}, {fuel} = 0, {enough:d}")
            self._write(statement["body"])
            return
        items = spell(self._items_of(statement))
        chooser, clock = code.name(Fuel(self.device)), code.name(time.perf_counter)
        amounts, sure, start = (
            f"{items}, {spell(statement['below'])}",
            f"sure_{fuel}",
            f"start_{fuel}",
        )
        code.add(f"{counter}, {fuel} = 0, 1", f"{fuel} = {chooser}.first({amounts})")
        with code.block("while True"):
            with code.block(f"if not ({sure} := 0 <= {spell(statement['work'])} <= {fuel})"):
                self._clear(slot)
                code.add(f"{start} = {clock}()")
            self._write(statement["body"])
            code.add(f"if {sure} or not {self._element(slot)}: break")
            seconds = f"{clock}() - {start}"
            code.add(f"{fuel} = {chooser}.next({fuel}, {seconds}, {counter}, {amounts})")
            code.add(f"{counter} += 1")

    def _clear(self, slot: int) -> None:
        code, device = self.code, self.device
        with code.block(f"if x{slot} != 0"):
            if slot in self.hosted:  # an earlier launch may still be about to set it
                code.add(self._wait(), f"m{slot}.fill(0)")
            else:
                fill, queue = code.name(cl.enqueue_fill_buffer), code.name(device.queue)
                code.add(f"{fill}({queue}, b{slot}, {code.name(_ZERO)}, 0, {_ZERO.nbytes})")
            code.add(f"x{slot} = 0")


_WRITERS: dict[str, Callable[[_Writer, Statement], None]] = {
    "launch": _Writer.launch,
    "loop": _Writer.loop,
    "branch": _Writer.branch,
    "bind": _Writer.bind,
    "check": _Writer.check,
    "move": _Writer.move,
    "rounds": _Writer.rounds,
}
