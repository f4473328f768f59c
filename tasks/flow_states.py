"""Converts a flow's errors to Prefect states, and states back to errors and results.

A state that is built here holds a list: the errors, followed by the result if there is one.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any, cast

from prefect import State, get_run_logger
from prefect.states import Completed, Failed

from tillwise.runtime.errors import TransientError, UnsupportedError
from tillwise.runtime.secrets import set_secret_reader
from tillwise.schemas.base import Record
from tillwise.tasks.context import redact_error
from tillwise.tasks.secrets import read_secret_blocks


@dataclass(frozen=True)
class FlowOutcome:
    """How a flow ended. A partial run has both errors and a result."""

    errors: Sequence[Exception]
    result: Any


class FailedFlowError(Exception):
    """The data of a failed flow's state."""

    def __init__(self, message: str | None, values: Sequence[Any] = ()) -> None:
        super().__init__(message)
        self.values = values  # not in `args`, which Prefect would log: the summary's settings may hold ids


def convert_errors_to_state[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Decorate a flow's body, so that an error ends it as Failed or Skipped with a message and no traceback."""

    @wraps(function)
    def run_flow_body(*args: P.args, **kwargs: P.kwargs) -> Any:
        set_secret_reader(read_secret_blocks)
        try:
            result: Any = function(*args, **kwargs)
        except UnsupportedError as error:
            return Completed(name="Skipped", message=str(error), data=[error])
        except Exception as error:
            redacted_error = redact_error(error)
            result = Failed(message=str(redacted_error), data=[redacted_error])
        if isinstance(result, State) and result.is_failed():
            get_run_logger().error("%s", result.message)
            result.data = FailedFlowError(result.message, cast(list[Any], result.data))
        return result

    run_flow_body.__signature__ = _erase_record_annotations(function)  # type: ignore[attr-defined]
    return run_flow_body


def build_final_state(result: Any, errors: Sequence[Exception], success_message: str) -> State[Any]:
    """Return a state that holds `result`. It is Failed if there are `errors`, and otherwise Completed."""
    if errors:
        return Failed(message="\n".join(map(str, errors)), data=[*errors, result])
    return Completed(message=success_message, data=[result])


def read_outcome(state: State[Any]) -> FlowOutcome:
    """Unpack the final state of a flow that `convert_errors_to_state` decorates."""
    data: Any = None
    if state.is_completed() or state.is_failed():
        data = state.result(raise_on_failure=False)
    if isinstance(data, FailedFlowError):
        values = data.values
    elif state.is_completed():
        values = data if isinstance(data, list) else [data]
    else:
        values = [TransientError(f"Prefect ended the run as {state.name}. {state.message or ''}".strip())]
    errors = [value for value in values if isinstance(value, Exception)]
    result = values[-1] if len(values) > len(errors) else None
    return FlowOutcome(errors, result)


def get_result[R](state: State[R]) -> R:
    """Return the result of a flow that `convert_errors_to_state` decorates, or raise its first error."""
    outcome = read_outcome(state)
    if outcome.errors:
        raise outcome.errors[0]
    return outcome.result


def _erase_record_annotations(function: Callable[..., Any]) -> inspect.Signature:
    """Prefect builds a UI form from the annotations. That is slow for records, which nobody enters in a form."""
    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        is_record = isinstance(parameter.annotation, type(Record))
        parameters.append(parameter.replace(annotation=Any) if is_record else parameter)
    return inspect.Signature(parameters)
