"""Simulates the drugstore's products, and each customer segment's preference for them.

Products and tastes are points in one space, and a customer prefers the products near their taste. Customers of one
gender, age group and taste form a segment, so a product is drawn by one search in a table of segments × products.
"""

import tomllib
from importlib.resources import files

import numpy as np
import pandas as pd

TASTE_COUNT = 64
TASTE_DIMENSIONS = 3  # the first runs from cheap to premium
TASTE_BANDWIDTH = 0.9
AGE_GROUP_EDGES = (35, 55)
FEMALE_SHARE = 0.78
SEASON_STRENGTH = 0.8
PRODUCT_COUNT = 4000
CATEGORY_SIZE_EXPONENT = 0.6  # a category's number of products follows its sales to this power
MIN_PRICE = 48  # yen

# How much each audience's categories are bought: by men and then by women, each young, middle-aged and older.
AUDIENCE_WEIGHTS = {
    "women": (0.15, 0.15, 0.15, 1.2, 1.2, 1.0),
    "men": (2.4, 2.8, 2.4, 0.5, 0.6, 0.5),
    "young": (1.8, 0.8, 0.3, 1.9, 0.9, 0.3),
    "older": (0.2, 0.8, 2.2, 0.2, 0.8, 2.2),
    "parents": (1.2, 0.6, 0.1, 2.4, 0.7, 0.1),
}
UNIFORM_WEIGHTS = (1.0,) * 6
NICHE_AUDIENCES = ("parents", "cats", "dogs")  # only a quarter of the tastes buy these
OUTSIDE_NICHE_WEIGHT = 0.02
BRANDS = (
    "Aozora", "Asagiri", "Fubuki", "Hanamori", "Hoshizuna", "Kazahana", "Kogane", "Komorebi", "Minamo", "Mizuhiki",
    "Nagisa", "Oboro", "Sazanami", "Shiokaze", "Suzukaze", "Tsukikage", "Wakakusa", "Yamabiko", "Yukemuri", "Yuunagi",
)  # fmt: skip
SIZES = ("S", "M", "L", "value pack")


class ProductCatalog:
    """The simulated products. Its methods identify a product by its row index in `products`.

    Attributes:
        products: Columns product, name, category, brand and price (yen).
        line_amounts: Each product's mean line amount at the full price, in yen, shape (product_count,).
    """

    def __init__(self, rng: np.random.Generator) -> None:
        categories = _read_categories()
        size_weights = categories.sales**CATEGORY_SIZE_EXPONENT
        product_counts = np.round(PRODUCT_COUNT * size_weights / size_weights.sum()).astype(int)
        category_index = np.repeat(np.arange(len(categories)), product_counts)
        product_count = len(category_index)
        product_categories = categories.iloc[category_index]

        names, brand_index = _draw_names(categories.kinds, product_counts, rng)
        embeddings = 0.8 * rng.normal(size=(len(BRANDS), TASTE_DIMENSIONS))[brand_index]
        embeddings += 0.6 * rng.normal(size=embeddings.shape)
        embeddings = _standardize_columns(embeddings)
        markup = np.exp(0.2 * embeddings[:, 0] + rng.normal(0.22, 0.25, product_count))
        prices_ending_in_8 = np.round(product_categories.price.to_numpy() * markup, -1) - 2
        prices = np.maximum(prices_ending_in_8, MIN_PRICE).astype(np.int64)

        preferences = _draw_preferences(product_categories.audience.to_numpy(), embeddings, rng)
        preferences *= rng.lognormal(0, 1, product_count)
        # Scale each category to its share of a year's sales, whatever prices and preferences the seed drew.
        preferences_by_gender = preferences.reshape(2, -1, product_count).mean(axis=1)
        gender_shares = np.array([1 - FEMALE_SHARE, FEMALE_SHARE])
        category_sales = np.bincount(category_index, gender_shares @ preferences_by_gender * prices)
        self._preferences = preferences * (categories.sales.to_numpy() / category_sales)[category_index]
        self._peak_months = product_categories.peak.to_numpy()
        self._cumulative_tables: dict[int | None, np.ndarray] = {}

        self.products = pd.DataFrame(
            {
                "product": 100_001 + np.arange(product_count),
                "name": names,
                "category": product_categories.index,
                "brand": np.array(BRANDS)[brand_index],
                "price": prices,
            }
        )
        self.line_amounts = prices * (1 + compute_extra_quantity(prices))

    def draw_products(self, segments: np.ndarray, month: int | None, rng: np.random.Generator) -> np.ndarray:
        """Draw one product index for each element of `segments`, with the season of `month`, or with none."""
        if month not in self._cumulative_tables:
            cumulative = np.cumsum(self._compute_preferences(month), axis=1)
            # Segment s covers the range (s, s + 1], so that one sorted array serves all segments.
            table = cumulative / cumulative[:, -1:] + np.arange(len(cumulative))[:, None]
            self._cumulative_tables = {month: table.ravel()}
        draws = segments + rng.random(segments.shape)
        return np.searchsorted(self._cumulative_tables[month], draws, side="right") % len(self.products)

    def compute_mean_line_amounts(self, month: int) -> np.ndarray:
        """Return the mean of `line_amounts` over what `draw_products` draws, shape (segment_count,)."""
        preferences = self._compute_preferences(month)
        return preferences @ self.line_amounts / preferences.sum(axis=1)

    def _compute_preferences(self, month: int | None) -> np.ndarray:
        if month is None:
            return self._preferences
        is_seasonal = self._peak_months > 0
        season = np.cos((month - self._peak_months) * np.pi / 6) * is_seasonal
        return self._preferences * np.exp(SEASON_STRENGTH * season)


def compute_extra_quantity(prices: np.ndarray) -> np.ndarray:
    """Return a line's mean quantity beyond one, for `prices` in yen. Cheap products are bought several at a time."""
    return np.minimum(60 / prices, 0.6)


def encode_segments(is_female: np.ndarray, ages: np.ndarray, taste_index: np.ndarray) -> np.ndarray:
    """Return the index of each customer's combination of gender, age group and taste."""
    demographic_index = is_female * (len(AGE_GROUP_EDGES) + 1) + np.digitize(ages, AGE_GROUP_EDGES)
    return demographic_index * TASTE_COUNT + taste_index


def _read_categories() -> pd.DataFrame:
    rows = tomllib.loads(files(__package__).joinpath("categories.toml").read_text(encoding="utf-8"))
    return pd.DataFrame.from_dict(rows, "index", columns=["sales", "price", "audience", "peak", "kinds"])


def _standardize_columns(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)) / values.std(axis=0)


def _draw_names(kinds: pd.Series, product_counts: pd.Series, rng: np.random.Generator) -> tuple[list[str], np.ndarray]:
    """Return product names that are distinct within a category, and each product's brand index."""
    names = []
    brand_indices = []
    for category_kinds, product_count in zip(kinds, product_counts, strict=True):
        shape = (len(BRANDS), len(category_kinds), len(SIZES))
        combinations = np.sort(rng.choice(np.prod(shape), product_count, replace=False))
        for brand, kind, size in zip(*np.unravel_index(combinations, shape), strict=True):
            names.append(f"{BRANDS[brand]} {category_kinds[kind]} {SIZES[size]}")
            brand_indices.append(brand)
    return names, np.array(brand_indices)


def _draw_preferences(audiences: np.ndarray, embeddings: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return unnormalised purchase weights, shape (segment_count, product_count)."""
    tastes = _standardize_columns(rng.normal(size=(TASTE_COUNT, TASTE_DIMENSIONS)))
    squared_distances = ((tastes[:, None] - embeddings) ** 2).sum(axis=2)
    similarities = np.exp(-squared_distances / (2 * TASTE_BANDWIDTH**2))
    similarities /= similarities.sum(axis=1, keepdims=True)
    for niche in NICHE_AUDIENCES:
        tastes_outside_niche = rng.permutation(TASTE_COUNT)[TASTE_COUNT // 4 :]
        similarities[np.ix_(tastes_outside_niche, audiences == niche)] *= OUTSIDE_NICHE_WEIGHT
    demographic_weights = np.array([AUDIENCE_WEIGHTS.get(audience, UNIFORM_WEIGHTS) for audience in audiences]).T
    return (demographic_weights[:, None, :] * similarities).reshape(-1, len(embeddings))
