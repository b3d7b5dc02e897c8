"""`step_info`, whose times python-control reads off a grid, where they have no slope."""

from typing import Any

import control as ct
import numpy as np
from control.timeresp import _timeresp_aliases

from owlad import control
from owlad.arrays.handles import hold
from owlad.control.scripts.conversions import own
from owlad.control.scripts.covering import covers
from owlad.core.spec import Value
from owlad.rewriting.runtime import redirected, resolve
from owlad.scipy.frame.objects import doubles


@covers(ct.step_info, aliases=_timeresp_aliases, is_sharper=True)
def _step_info(
    sysdata: Any,
    timepts: Any = None,
    timepts_num: Any = None,
    final_output: Any = None,
    params: Any = None,
    SettlingTimeThreshold: Any = 0.02,
    RiseTimeLimits: Any = (0.1, 0.9),
) -> Any:
    limits = {"SettlingTimeThreshold": SettlingTimeThreshold, "RiseTimeLimits": RiseTimeLimits}
    if isinstance(sysdata, ct.LTI):
        info = control.step_info(own(sysdata, "step_info"), timepts, None, final_output, **limits)
        return _held(info)
    if isinstance(sysdata, ct.NonlinearIOSystem):
        response = resolve(ct.step_response)(sysdata, timepts, timepts_num=timepts_num, params=params)
        sysdata, timepts = response.y[0, 0] if response.issiso else response.y, response.t
    info = redirected(ct.step_info)(sysdata, timepts, None, final_output, **limits)
    times, signals = doubles(timepts).reshape(-1), doubles(sysdata)
    rows = [[info]] if isinstance(info, dict) else info
    signals = signals.reshape(len(rows), -1, len(times))
    for i, j in np.ndindex(signals.shape[:2]):
        _refine(rows[i][j], times, signals[i, j], SettlingTimeThreshold, RiseTimeLimits)
    return info


def _held(info: Any) -> Any:
    return {key: hold(x) for key, x in info.items()} if isinstance(info, dict) else list(map(_held, info))


def _refine(info: dict[str, Any], times: Value, y: Value, threshold: Any, rise: Any) -> None:
    """Move the times of a sampled response off the grid: to where its chords cross, and to the top of a parabola."""
    final = doubles(info["SteadyStateValue"])
    if np.isnan(final) or final == 0:
        return
    start, end = (
        _crossing(times, y / final - doubles(limit), np.argmax(y / final >= doubles(limit))) for limit in rise
    )
    info["RiseTime"] = hold(end - start)
    excess = np.abs(y / final - 1) - doubles(threshold)
    if excess[-1] < 0 <= np.max(excess):
        k = len(y) - int(np.argmax(excess[::-1] >= 0))
        edge = 1 + np.sign(y[k - 1] / final - 1) * doubles(threshold)
        info["SettlingTime"] = hold(_crossing(times, y / final - edge, k))
    if 0 < (k := int(np.argmax(np.abs(y)))) < len(y) - 1:
        before, after = np.diff(y[k - 1 : k + 2]) / np.diff(times[k - 1 : k + 2])  # The slopes halfway to each side.
        left, right = (times[k - 1 : k + 1] + times[k : k + 2]) / 2
        info["PeakTime"] = hold(left + (right - left) * before / (before - after))


def _crossing(times: Value, z: Value, index: Value) -> Value:
    """When the chord from the sample before `index` to that one is zero."""
    if not (k := int(index)):
        return times[0]
    return times[k - 1] + (times[k] - times[k - 1]) * z[k - 1] / (z[k - 1] - z[k])
