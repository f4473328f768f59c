"""Errors raised while selecting a campaign's targets."""

from collections.abc import Iterable, Mapping

from tillwise.runtime.errors import UserError, find_closest_name


class SolverError(UserError):
    def __init__(self, status: int, solver_message: str) -> None:
        super().__init__(
            f"The linear programme that assigns the actions was not solved (status {status}: {solver_message}). "
            "Check the costs, the budget and the limits on contacts for extreme values."
        )


class EmptyAudienceError(UserError):
    def __init__(self, description: str | None, counts_by_stage: Mapping[str, int]) -> None:
        counts = ", ".join(f"{count:,} {stage}" for stage, count in counts_by_stage.items())
        super().__init__(f"Nobody is in the audience ({description}). Widen [audience]. There are {counts}.")


class MissingAudienceStoreColumnError(UserError):
    def __init__(self) -> None:
        super().__init__("stores under [audience] needs each line's store: name it under [transactions.columns].")


class UnknownAudienceStoreError(UserError):
    def __init__(self, name: str, store_names: Iterable[str]) -> None:
        closest_name = find_closest_name(name, store_names)
        super().__init__(f'stores under [audience] names "{name}", which has no sale. The nearest is "{closest_name}".')
