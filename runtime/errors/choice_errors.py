"""Errors raised when the sales or the settings cannot support a choice space."""

from collections.abc import Sequence

from tillwise.runtime.errors import UnsupportedError, UserError, find_closest_name


class UnmappedProductColumnError(UnsupportedError):
    def __init__(self) -> None:
        super().__init__("The choice space needs each line's product: name it under [transactions.columns].")


class MissingProductColumnError(UnsupportedError):
    def __init__(self) -> None:
        super().__init__("A choice space needs each line's product, and the sales name none.")


class MissingCustomerColumnError(UnsupportedError):
    def __init__(self) -> None:
        super().__init__('The sales name no customer. Name that column, or set buyer = "basket" under [choice].')


class MissingBasketColumnError(UnsupportedError):
    def __init__(self) -> None:
        super().__init__("A choice space needs to know which lines went together: name the column of baskets.")


class TooFewProductsError(UnsupportedError):
    def __init__(self) -> None:
        super().__init__("A choice space needs sales of at least two products.")


class TooFewBuyersError(UnsupportedError):
    def __init__(self, min_products: int, max_products: int, *, is_explicit: bool) -> None:
        cause = "there is only one"
        if max_products < min_products:
            cause = f"the most that anybody bought is {max_products}"
        advice = " Lower min_products under [choice]." if is_explicit else ""
        super().__init__(
            f"A choice space needs two buyers with at least {min_products} products each, and {cause}.{advice}"
        )


class TooFewPopularProductsError(UnsupportedError):
    def __init__(self, min_buyers: int, min_products: int, *, is_option_model: bool) -> None:
        scope = " in one category" if is_option_model else ""
        super().__init__(
            f"A choice space needs two products{scope} with at least {min_buyers} buyers each, "
            f"among the buyers of {min_products} products or more. Lower min_buyers or min_products under [choice]."
        )


class OptionsWithoutCategoriesError(UnsupportedError):
    def __init__(self) -> None:
        super().__init__('The option model needs categories. Name their column, or set model = "product".')


class TooManyChoicesError(UnsupportedError):
    def __init__(self, buyer_count: int, category_count: int, max_choice_count: int) -> None:
        super().__init__(
            f"With nothing_option, {buyer_count:,} buyers choose in each of {category_count:,} categories, "
            f"and the limit is {max_choice_count:,} choices. Use broader categories, or remove nothing_option."
        )


class UnknownLineCategoryError(UserError):
    def __init__(self, name: str, category_names: Sequence[str]) -> None:
        hint = "The sales have no categories."
        if category_names:
            hint = f'Did you mean "{find_closest_name(name, category_names)}"?'
        super().__init__(f'line, under [choice], names the category "{name}", which has no sale. {hint}')


class TooFewCommonIdsError(UserError):
    def __init__(self) -> None:
        super().__init__("The true and the estimated coordinates have fewer than three ids in common.")
