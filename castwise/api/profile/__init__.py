"""`cw.profile`: the measured time of a call, by kernel and by source line."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from castwise import tracebacks
from castwise.api.compile import Compiled, compile
from castwise.api.jit import JIT_OPTIONS, Jitted, jit
from castwise.api.profile.accounts import account_for
from castwise.api.profile.rehearsal import rehearse_function, rehearse_ir
from castwise.api.profile.report import Profile
from castwise.errors import DTypeError, TraceError
from castwise.frontend.tracing.context import THREAD


@tracebacks.entry
def profile(fn: Callable[..., Any], /, *args: Any, **options: Any) -> Profile:
    """Times this call's kernels, transfers and compilation. Print the report, or display it.

    The kernels run several times, but the call's writes are not made: arguments, state and NumPy's
    random generators stay as they are. `options` are `jit`'s; any other keyword goes to `fn`.
    """
    if THREAD.trace is not None:
        raise TraceError("cw.profile cannot be compiled; call it outside the compiled function")
    if not callable(fn):
        raise DTypeError(f"profile takes a function, not {type(fn).__name__}")
    chosen = {name: options.pop(name) for name in JIT_OPTIONS if name in options}
    if isinstance(fn, Compiled):
        if options:
            raise DTypeError(f"IR takes its arguments by position, and not {next(iter(options))}=")
        return account_for(
            rehearse_ir(compile(fn._module, **{"device": fn._device} | chosen), args)
        )
    jitted = (fn if isinstance(fn, Jitted) else jit(fn)).with_options(**chosen)
    return account_for(rehearse_function(jitted, args, options))
