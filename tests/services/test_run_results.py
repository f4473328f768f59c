"""How a run records the steps that produced no output."""

from tillwise.runtime.errors import UnsupportedError, UserError
from tillwise.schemas.summary import Step
from tillwise.services.run_results import StepErrors


def raise_error(error):
    raise error


def test_a_successful_step_returns_its_result_and_records_nothing():
    errors = StepErrors()
    assert errors.run_step(Step.LISTS, pow, 2, 3) == 8
    assert errors == StepErrors()


def test_an_unsupported_step_is_skipped_and_any_other_error_fails_its_step():
    errors = StepErrors()
    disk_error = OSError("No space.")
    assert errors.run_step(Step.CHOICE, raise_error, UnsupportedError("No products.")) is None
    assert errors.run_step(Step.DRIFT, raise_error, disk_error) is None
    assert errors.skipped == {"choice": "No products."}
    assert errors.failed == {"watch": "No space."}
    assert errors.get_primary_error() is disk_error


def test_a_guard_stops_the_run_without_failing_a_step():
    errors = StepErrors()
    errors.run_guard(raise_error, UserError("Stale sales."))
    assert errors.stop_reason == "Stale sales."
    assert errors.failed == {}
    assert len(errors.exceptions) == 1


def test_if_every_requested_flow_is_skipped_the_error_gives_only_their_reasons():
    errors = StepErrors()
    errors.skip_unrequested(Step.CHOICE)
    errors.run_step(Step.TARGETING, raise_error, UnsupportedError("No dates."))
    error = errors.get_primary_error()
    assert isinstance(error, UserError)
    assert str(error) == "No dates."
