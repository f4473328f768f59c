"""Defines the fitted choice model, which embeds any buyer in its space."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from tillwise.analysis.choice.assortment import Assortment
from tillwise.analysis.choice.fitting import embed_buyers
from tillwise.analysis.choice.purchases import Buyers
from tillwise.analysis.choice.sales_list import Marginals
from tillwise.analysis.choice.space import Space, build_coordinate_columns
from tillwise.config.choice_settings import SolverSettings


@dataclass(frozen=True)
class ChoiceModel:
    """A fitted space, with the parts of its training list that are needed to embed further buyers.

    Attributes:
        buyer_ids: The ids of the rows of `space.buyers`. None makes every buyer a new one, whatever their id.
    """

    space: Space
    buyer_ids: pd.Series | None
    marginals: Marginals
    assortment: Assortment
    settings: SolverSettings
    seed: int

    @cached_property
    def _buyer_index(self) -> pd.Index:
        return pd.Index([] if self.buyer_ids is None else self.buyer_ids, dtype="str")

    def locate_buyers(self, buyers: Buyers) -> pd.DataFrame:
        """Return the `BuyerPoint` table of `buyers`. A buyer of the training list keeps their fitted point."""
        rows = self._buyer_index.get_indexer(buyers.ids)
        is_new = rows < 0
        sales = self.assortment.list_choices(buyers.log.sum_by_pair())
        embedded = embed_buyers(self.space, self.marginals, sales.select_submatrix(is_new), self.settings, self.seed)
        points = self.space.buyers[rows]
        points[is_new] = embedded.buyers
        radii = np.full(len(rows), np.nan)
        if self.space.radii is not None:
            radii = self.space.radii[rows]
            radii[is_new] = embedded.radii
        columns = {"buyer": buyers.ids.array, "products": sales.sizes, "light": is_new, "radius": radii}
        return pd.DataFrame(columns | build_coordinate_columns(points))
