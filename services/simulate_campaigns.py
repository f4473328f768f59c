"""Applies launched campaigns to a simulated shop, which records those that are still running."""

import os
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from pathlib import Path

from tillwise.analysis.simulation.responders import Promotion
from tillwise.config.simulation import EVERYBODY, PULL_FORWARD_DAYS
from tillwise.runtime.errors import UserError, find_closest_name
from tillwise.schemas.simulation import PlantedEffect, Simulation
from tillwise.services.campaign_lifecycle import validate_not_withdrawn
from tillwise.sources.examples import continue_drugstore, merge_effects, read_simulation
from tillwise.storage.campaign_repository import read_campaign, read_groups, read_settings

type ByAction[T] = Mapping[str | None, T]
"""Values by action name. The key None gives the value for every other action."""


def simulate_campaigns(
    campaign_directories: Sequence[Path],
    uplift: float | ByAction[float],
    responders: ByAction[str] | None = None,
    until: date | None = None,
    pull_forward: float = 0,
) -> tuple[date, list[PlantedEffect]]:
    """Continue a simulated shop's sales while its launched campaigns have a known effect.

    Args:
        campaign_directories: Campaigns of one simulated shop.
        uplift: The responders' relative increase in spend, from 0 to 1.
        responders: The kind of customer who responds. The default is everybody.
        until: The last day to simulate. The default is the campaigns' last day.
        pull_forward: The share of every contact's visits in the following `PULL_FORWARD_DAYS` that come early instead.

    Returns:
        The new last day of sales, and the true effect of each action that was active.
    """
    uplifts: ByAction[float] = uplift if isinstance(uplift, Mapping) else {None: uplift}
    responders = responders or {}
    if not all(0 <= value <= 1 for value in uplifts.values()):
        raise UserError("Give an uplift from 0 to 1: 0.05 is 5% more spend.")
    if not 0 <= pull_forward <= 1:
        raise UserError("Give --pull-forward from 0 to 1: 0.2 is a fifth of the visits after the campaign.")
    directories = list(dict.fromkeys(directory.resolve() for directory in campaign_directories))
    shop_directory = _find_shop_directory(directories)
    simulation = read_simulation(shop_directory)
    effects = []
    for directory in directories:
        effects += _define_effects(directory, shop_directory, simulation, uplifts, responders, pull_forward)

    actions = {effect.action for effect in effects}
    for action in (*uplifts, *responders):
        if action is not None and action not in actions:
            raise UserError(f'No contact got "{action}". Did you mean "{find_closest_name(action, actions)}"?')
    last_day = until or max(read_campaign(directory).end for directory in directories)
    return last_day, continue_simulation(shop_directory, last_day, effects)


def continue_simulation(
    shop_directory: Path, last_day: date, new_effects: Sequence[PlantedEffect] = ()
) -> list[PlantedEffect]:
    """Append the shop's sales up to `last_day`, and return the active effects with their campaigns' full paths.

    A campaign whose directory has been moved away was abandoned, and has no further effect.
    """
    simulation = read_simulation(shop_directory)
    running_effects = [
        effect
        for effect in simulation.planted
        if _get_last_affected_day(effect) > simulation.last_day and (shop_directory / effect.campaign).is_dir()
    ]
    effects = merge_effects(running_effects, new_effects)
    promotions = []
    for effect in effects:
        directory = shop_directory / effect.campaign
        customer_ids = _read_contacts_by_action(directory).get(effect.action, [])
        first_day = read_campaign(directory).start
        promotions.append(
            Promotion(customer_ids, first_day, effect.last_day, effect.uplift, effect.responders, effect.pull_forward)
        )
    updated_effects = continue_drugstore(shop_directory, last_day, promotions, effects)
    return [effect.model_copy(update={"campaign": shop_directory / effect.campaign}) for effect in updated_effects]


def _get_last_affected_day(effect: PlantedEffect) -> date:
    return effect.last_day + timedelta(days=PULL_FORWARD_DAYS if effect.pull_forward else 0)


def _find_shop_directory(campaign_directories: Sequence[Path]) -> Path:
    shop_directories = set()
    for directory in campaign_directories:
        _, settings_path = read_settings(directory, read_campaign(directory))
        shop_directories.add(settings_path.parent.resolve())
    if len(shop_directories) > 1:
        raise UserError("These campaigns belong to different shops. Simulate each shop's campaigns separately.")
    return shop_directories.pop()


def _define_effects(
    directory: Path,
    shop_directory: Path,
    simulation: Simulation,
    uplifts: ByAction[float],
    responders: ByAction[str],
    pull_forward: float,
) -> list[PlantedEffect]:
    """Return the effects of each action of the campaign in `directory`, keeping what they have caused so far."""
    campaign = read_campaign(directory)
    validate_not_withdrawn(campaign)
    relative_path = Path(os.path.relpath(directory, shop_directory))
    caused_amounts = {
        (effect.action, effect.pull_forward > 0): effect.caused
        for effect in simulation.planted
        if effect.campaign == relative_path
    }
    is_running = bool(caused_amounts) and campaign.end > simulation.last_day
    if campaign.start <= simulation.last_day and not is_running:
        raise UserError(
            f"{shop_directory}: the simulated sales already run to {simulation.last_day}, so {campaign.start} is in "
            "their past. Make a new run and launch it, or simulate the shop again in another directory."
        )
    effects = []
    for action, customer_ids in _read_contacts_by_action(directory).items():
        uplift = uplifts.get(action, uplifts.get(None))
        if uplift is None:
            raise UserError(f'{campaign.name} also has the action "{action}". Add --uplift {action}=FRACTION.')
        effect = PlantedEffect(
            campaign=relative_path,
            action=action,
            uplift=uplift,
            responders=responders.get(action, responders.get(None, EVERYBODY)),
            contacts=len(customer_ids),
            last_day=campaign.end,
            caused=caused_amounts.get((action, False), 0),
        )
        effects.append(effect)
        if pull_forward:
            terms = {"uplift": 0, "responders": EVERYBODY, "pull_forward": pull_forward}
            effects.append(effect.model_copy(update=terms | {"caused": caused_amounts.get((action, True), 0)}))
    return effects


def _read_contacts_by_action(directory: Path) -> dict[str, list[str]]:
    contacts = read_groups(directory, read_campaign(directory)).query("contacted")
    return {str(action): customer_ids.tolist() for action, customer_ids in contacts.customer.groupby(contacts.action)}
