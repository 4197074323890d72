"""What a user of JAX or PyTorch would write where NumPy's idiom is slow or missing there."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from castwise.tools.bench import named
from castwise.tools.bench.families import products, series
from castwise.tools.bench.named import BINS, GRID, heat_step
from castwise.tools.bench.problem import Problem


@dataclass(frozen=True)
class Form:
    formula: Callable[..., Any]
    eager: bool = False
    """It is one call of a vendor's library, which PyTorch makes without compiling."""

    def __str__(self) -> str:
        return self.formula.__name__ + " (eager)" * self.eager


def fori_loop(t: Any, steps: int) -> Any:
    from jax import lax

    return lax.fori_loop(0, steps, lambda _, t: heat_step(t), t)


def conv_general(x: Any, filters: Any, stride: int) -> Any:
    from jax import lax

    padding = [(filters.shape[-1] // 2,) * 2] * 2
    return np.maximum(lax.conv_general_dilated(x, filters, (stride, stride), padding), 0)


def conv2d(x: Any, filters: Any, stride: int) -> Any:
    import torch

    return torch.relu(torch.conv2d(x, filters, stride=stride, padding=filters.shape[-1] // 2))


def centred_product(x: Any) -> Any:
    centred = x - np.mean(x, axis=0)
    return centred.T @ centred / (x.shape[0] - 1)


def weighted_slices(signal: Any, taps: Any) -> Any:
    """A convolution of one channel wastes cuDNN, whereas slices fuse into one kernel."""
    count = taps.shape[0]
    length = signal.shape[0] - count + 1
    return sum([taps[count - 1 - k] * signal[k : k + length] for k in range(count)])


def rolling_slices(x: Any, window: int, axis: int, statistic: str) -> Any:
    length = x.shape[axis] - window + 1
    parts = [x[:, k : k + length] if axis else x[k : k + length] for k in range(window)]
    if statistic == "max":
        top = parts[0]
        for part in parts[1:]:
            top = np.maximum(top, part)
        return top
    mean = sum(parts) / window
    if statistic == "mean":
        return mean
    return np.sqrt(sum([(part - mean) ** 2 for part in parts]) / window)


def at_add(index: Any, weight: Any) -> Any:
    grid: Any = np.zeros(GRID, weight.dtype)
    return grid.at[index].add(weight)


def index_add(index: Any, weight: Any) -> Any:
    return weight.new_zeros(GRID).index_add_(0, index, weight)


def counted_bins(x: Any) -> Any:
    bincount: Any = np.bincount
    return bincount(((x + 1) * (BINS / 2)).astype("i4").clip(max=BINS - 1), length=BINS)


def histc(x: Any) -> Any:
    return x.histc(BINS, -1, 1).long()


def sorted_values(x: Any) -> Any:
    return x.sort()[0]


_BOTH: dict[Callable[..., Any], list[Form]] = {
    products.covariance: [Form(centred_product)],
    series.fir: [Form(weighted_slices)],
}
_FORMS: dict[str, dict[Callable[..., Any], list[Form]]] = {
    "jax": {
        **_BOTH,
        named.heat: [Form(fori_loop)],
        named.scatter_add: [Form(at_add)],
        named.histogram: [Form(counted_bins)],
        products.convolution: [Form(conv_general)],
        series.rolling: [Form(rolling_slices)],
    },
    "torch": {
        **_BOTH,
        named.heat: [],  # it would unroll every step
        named.matmul: [Form(named.matmul, eager=True)],
        named.scatter_add: [Form(index_add, eager=True)],
        named.histogram: [Form(histc, eager=True)],
        named.sort: [Form(sorted_values, eager=True)],
        named.fft2: [Form(named.fft2, eager=True)],
        products.convolution: [Form(conv2d)],
        series.rolling: [Form(series.rolling), Form(rolling_slices)],
    },
}


def forms(library: str, problem: Problem) -> list[Form]:
    """Each of these is timed, and the fastest counts."""
    return _FORMS.get(library, {}).get(problem.formula, [Form(problem.formula)])
