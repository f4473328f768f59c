"""Reading and validating the coupon file, the allow list and the redemptions."""

import pandas as pd
import pytest
from choice_lists import build_item_table

from tillwise.analysis.offers.eligibility import build_offer_rules
from tillwise.config.settings import Settings
from tillwise.runtime.errors import UserError
from tillwise.sources.offer_files import (
    parse_coupons,
    read_coupon_file,
    read_offer_rules,
    read_redemptions,
    read_unsold_products,
)

CATALOGUE = build_item_table(
    ["aspirin", "wine", "beer", "soap"], ["Medicines", "Drinks", "Drinks", "Care"], brand=list("xxyy")
)
HEADER = "Coupon;Product;Brand;Category;Value;Stock;Aim\n"


@pytest.fixture
def table_writer(tmp_path):
    def write_table(text):
        (tmp_path / "table.csv").write_text(text, encoding="utf-8")
        return tmp_path / "table.csv"

    return write_table


def parse_coupon_file(path):
    return parse_coupons(read_coupon_file(path), CATALOGUE, build_offer_rules(CATALOGUE, ["Medicines"]))


def test_a_coupon_names_products_a_brand_or_a_category_on_one_line_or_several(table_writer):
    coupons, coverage = parse_coupon_file(table_writer(HEADER + "B;;;drinks;1,50 €;20;Trial\nA;p1;;;2;0;\nA;;Y;;;;\n"))
    assert coupons.iloc[:, :4].to_numpy().tolist() == [["A", "reward", 2, 0], ["B", "trial", 1.5, 20]]
    assert coverage.groupby("coupon")["product"].agg(list).tolist() == [[1, 2, 3], [1, 2]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("B;p9;;;1;5;", '"Product" is not in the sales'),
        ("B;;;Drink;1;5;", '"Category" is not in the sales'),
        ("B;p0;;;1;5;", '"Product" is ruled out'),
        ("B;;;;1;5;", "Name a product"),
        ("B;p1;;;1;plenty;", '"Stock" is not a number'),
        ("B;p1;;;1;;", '"Stock" is empty'),
        ("B;p1;;;1;2,5;", "not a whole number"),
        ("B;p1;;;10%;5;", '"Value" is not a number'),
        ("B;p1;;;-1;5;", "negative"),
        ("B;p1;;;1;5;gift", "neither"),
        ("A;p2;;;1;6;", '"Stock" differs'),
        (";p1;;;1;5;", '"Coupon" is empty'),
    ],
)
def test_an_invalid_coupon_stops_the_run_and_names_its_line(table_writer, line, message):
    with pytest.raises(UserError, match=rf"table.csv: line 3, .*{message}"):
        parse_coupon_file(table_writer(f"{HEADER}A;p1;;;1;5;reward\n{line}\n"))


def test_a_suppliers_share_is_a_fraction_or_a_percentage(table_writer):
    header = "coupon,product,value,stock,Supplier share\n"
    coupons, _ = parse_coupon_file(table_writer(header + "A,p1,1,5,50%\nA,p2,,,\nB,p1,1,5,1\nC,p1,1,5,\n"))
    assert coupons.supplier_share.tolist() == [0.5, 1, 0]
    with pytest.raises(UserError, match=r"line 2.*is not from 0 to 1"):
        parse_coupon_file(table_writer(header + "A,p1,1,5,50\n"))


def test_lines_for_listed_products_that_never_sold_are_skipped_and_counted(tmp_path, table_writer):
    products_path = tmp_path / "products.csv"
    products_path.write_text("id,aisle\np1,Drinks\np7,Drinks\np8,Toys\np9,Pregnancy\n")
    settings = {
        "transactions": {"path": "sales.csv", "columns": {"customer": "card", "product": "id"}},
        "products": {"path": products_path, "columns": {"product": "id", "category": "aisle"}},
        "exclude": {"categories": ["pregnancy"]},
    }
    unsold_products = read_unsold_products(CATALOGUE, Settings.model_validate(settings))

    def parse_lines(lines):
        table = read_coupon_file(table_writer(HEADER + lines))
        return parse_coupons(table, CATALOGUE, build_offer_rules(CATALOGUE, []), unsold_products=unsold_products)

    coupons, coverage = parse_lines("A;p1;;;1;5;\nA;p7;;;;;\nB;;;Toys;1;5;\nB;p8;;;;;\n")
    assert coupons.skipped_lines.tolist() == [1, 2]
    assert coverage[["coupon", "product"]].to_numpy().tolist() == [[0, 1]]
    for unknown_or_excluded in ("p6", "p9"):
        with pytest.raises(UserError, match=r"line 3.*is not in the sales"):
            parse_lines(f"A;p1;;;1;5;\nA;{unknown_or_excluded};;;;;\n")


def test_a_few_unknown_products_of_valid_coupons_are_skipped_and_counted(table_writer):
    valid_lines = HEADER + "A;p1;;;1;5;\nA;p2;;;;;\nB;p3;;;1;5;\n"
    coupons, coverage = parse_coupon_file(table_writer(valid_lines + "B;p9;;;;;\n"))
    assert coupons.skipped_lines.tolist() == [0, 1]
    assert coverage["product"].tolist() == [1, 2, 3]
    for invalid_lines in ("C;p9;;;1;5;\n", "B;;;Drink;;;\n", "B;p8;;;;;\nB;p9;;;;;\n"):
        with pytest.raises(UserError, match=r"line 5.*is not in the sales"):
            parse_coupon_file(table_writer(valid_lines + invalid_lines))


def read_allow_list_rules(path):
    sales = {"path": "sales.csv", "columns": {"customer": "card"}}
    return read_offer_rules(CATALOGUE, Settings.model_validate({"transactions": sales, "offers": {"path": path}}))


def test_the_allow_list_takes_shares_and_percentages(table_writer):
    rules = read_allow_list_rules(
        table_writer("product,category,margin,Minimum age\n,Drinks,25%,18\np3,,0.4,\nnever sold,,0.1,\n")
    )
    assert rules.allowed.tolist() == [False, True, True, True]
    assert rules.margin[1:].tolist() == [0.25, 0.25, 0.4]
    assert rules.min_age.tolist() == [0, 18, 18, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("category,min_age\nCare,\nDrink,18\n", "line 3.*is not in the sales"),
        ("product,margin\np1,30\n", "line 2.*such as 0.3 or 30%"),
        ("product,margin\n1,0.3\n2,0.3\n", "line 2.*is not in the sales"),
        ("thing,margin\np1,0.3\n", "names nothing to offer"),
    ],
)
def test_an_invalid_allow_list_is_rejected(table_writer, text, message):
    with pytest.raises(UserError, match=message):
        read_allow_list_rules(table_writer(text))


def test_redemptions_keep_their_ids_as_text(table_writer):
    redemptions = read_redemptions(table_writer("Card,Coupon code,Redemption date\n007,0012,25.03.2024\n"))
    assert redemptions.to_numpy().tolist() == [["007", "0012", pd.Timestamp("2024-03-25")]]
