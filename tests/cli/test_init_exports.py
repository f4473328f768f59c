"""`init` finds the same customers and money in one simulated shop's exports from many systems and languages."""

import json
import os
import subprocess
import tomllib
from datetime import date, timedelta
from pathlib import Path

import pytest
from click.testing import CliRunner
from running import COMMAND
from sales_files import decode_ledger, write_files
from shop_exports import (
    CUSTOMER_IDS,
    EXPORTS,
    LINES,
    PRICES,
    TOTAL_AMOUNT,
    VALID_AMOUNT,
    VOID_CUSTOMER_IDS,
    build_csv,
)

from tillwise.cli import init_prompts
from tillwise.cli.main import tillwise
from tillwise.config.settings import load_settings
from tillwise.runtime.errors import UserError
from tillwise.services.ingest.build_ledger import update_ledger


@pytest.fixture(autouse=True)
def _change_to_temporary_directory(tmp_path, monkeypatch, opened_store):
    monkeypatch.chdir(tmp_path)


def run_init(files, *flags, user_input=None):
    """Run `init` on one file's content, or several by path. Return the parsed settings and the terminal output."""
    files = files if isinstance(files, dict) else {"sales.csv": files}
    write_files(Path(), files)
    top_level_paths = sorted({name.partition("/")[0] for name in files})
    arguments = ["init", *top_level_paths, "--accept-guesses", *flags]
    output = CliRunner().invoke(tillwise, arguments, input=user_input, catch_exceptions=False).output
    return tomllib.loads(Path("tillwise.toml").read_text(encoding="utf-8")), output


def read_ledger():
    return decode_ledger(update_ledger(load_settings(Path("tillwise.toml"), for_campaign=False)))


@pytest.mark.parametrize("export", EXPORTS)
def test_inferred_settings_give_the_simulated_customers_and_money(export):
    files, expected_amount = EXPORTS[export]
    _, output = run_init(files)
    summary = read_ledger().summary
    assert summary.money.kept == expected_amount, output
    valid_customer_ids = {line.customer for line in LINES if not line.is_void}
    assert summary.customers in (len(CUSTOMER_IDS), len(valid_customer_ids))


@pytest.mark.parametrize(
    ("header", "row_template", "role"),
    [
        ("card,date,Shipping Amount,Total Cost,Profit", "{customer},{day},{shipping},{cost},{cost}", "amount"),
        ("card,date,receipt_nr,przesyłka", "{customer},{day},{order},{shipping}", "amount"),
        ("date,total,Coupon Code,Order Reference", "{day},{net},SAVE{item},R{order}", "customer"),
        ("date,total,Customer Type,Card", "{day},{net},kind {item},Visa {quantity}", "customer"),
        ("card,date,day_of_month", "{customer},{day},{day.day}", "amount"),
        ("date,total,kupon", "{day},{net},SAVE{customer}", "customer"),
        ("card,total,ship date", "{customer},{net},{day}", "date"),
    ],
)
def test_role_without_evidence_is_left_unset_and_reported(header, row_template, role):
    settings, output = run_init(build_csv(header, row_template))
    assert settings["transactions"]["columns"].get(role) == "?"
    assert f"transactions.columns.{role}" in output


@pytest.mark.parametrize(
    ("header", "row_template"),
    [
        ("customer id,last order date,total", "{order},{day},{total}"),
        ("customer id,item,total", "{order},Tea {item},{total}"),
        ("ID,Dt_Joined,Recency,MntWines", "{order},{day},{item},{total}"),
    ],
)
def test_table_with_one_row_per_customer_is_rejected(header, row_template):
    with pytest.raises(UserError, match="one row for each customer"):
        run_init(build_csv(header, row_template, ""))


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("TXN_ID,PROD_NBR", "{order},{item}", {"basket": "TXN_ID", "product": "PROD_NBR"}),
        ("paragon,towar", "{order},x{item}", {"basket": "paragon", "product": "towar"}),
        ("COGS", "{line_cost}", {"cost": "COGS"}),
        ("Cost", "{cost}", {}),
        ("Shipping cost", "{line_cost}", {}),
        ("sku,Handle", "{item}-{quantity},h{item}", {"product": "sku", "parent_product": "Handle"}),
        ("sku,Parent", "{item},{order}", {"product": "sku"}),
    ],
)
def test_optional_columns_are_proposed_where_their_cells_fit(header, cells, expected):
    settings, _ = run_init(build_csv(f"card,date,qty,net,{header}", "{customer},{day},{quantity},{net}," + cells))
    columns = settings["transactions"]["columns"]
    assert columns["amount"] == "net"
    assert {role: columns[role] for role in columns.keys() & {"product", "cost", "parent_product"}} == {
        role: header for role, header in expected.items() if role != "basket"
    }
    assert "basket" not in expected or columns["basket"] == expected["basket"]


def test_a_product_table_supplies_unit_costs():
    products = "sku,name,Cost per item\n" + "".join(f"{item},Tea,2.5\n" for item in range(len(PRICES)))
    sales = build_csv("card,date,sku,qty,net", "{customer},{day},{item},{quantity},{net}")
    assert run_init({"sales.csv": sales, "goods.csv": products})[0]["products"]["columns"]["cost"] == "Cost per item"


def test_a_customer_table_without_rows_is_rejected():
    with pytest.raises(UserError, match="a header and nothing under it"):
        run_init({"sales.csv": build_csv("card,date,net", "{customer},{day},{net}"), "people.csv": "card,Status\n"})


def test_a_history_of_consent_is_not_left_unused():
    history = build_csv("card,date,Status", "{customer},{day},{status}", statuses=("subscribed", "unsubscribed"))
    with pytest.raises(UserError, match=r"history\.csv holds consent"):
        run_init({"sales.csv": build_csv("card,date,net", "{customer},{day},{net}"), "history.csv": history})


def test_init_keeps_the_url_of_remote_sales(s3):
    write_files(s3.path, {f"sales/{name}.csv": build_csv("card,date,net", "{customer},{day},{net}") for name in "ab"})
    url = f"{s3.url}/sales/"
    CliRunner().invoke(tillwise, ["init", url], catch_exceptions=False)
    settings = tomllib.loads(Path("tillwise.toml").read_text(encoding="utf-8"))
    assert settings["transactions"]["path"] == url
    assert settings["periods"]["length"] != "?"


@pytest.mark.parametrize("refusal", ["unsubscribed", "pending"])
def test_answers_under_any_header_are_obeyed(refusal):
    sales = build_csv("card,date,net", "{customer},{day},{net}")
    run_init({"sales.csv": sales, "people.csv": f"card,Status\n100,subscribed\n101,{refusal}\n102,bounced\n"})
    assert read_ledger().tables["customers"].customer.tolist() == ["100"]


def test_init_asks_for_shopify_customers_and_selects_the_email_channel(monkeypatch):
    orders = build_csv(
        "Name,Email,Financial Status,Accepts Marketing,Currency,Created at,Lineitem quantity,Lineitem price",
        "#{order},m{customer}@shop.example,paid,no,EUR,{day},{quantity},{price}",
    )
    assert "Run init again with Shopify's customers export" in run_init(orders)[1]
    header = "Customer ID,Email,Accepts Email Marketing,Accepts SMS Marketing,Accepts WhatsApp Marketing,Total Spent"
    write_files(Path(), {"people.csv": f"{header}\n'1,m101@shop.example,yes,no,no,5\n'2,,no,no,no,0\n"})
    monkeypatch.setattr(init_prompts, "is_interactive", lambda: True)
    settings, _ = run_init(orders, "--force", user_input="missing.csv\npeople.csv\n" + "\n" * 5)
    assert settings["campaign"]["channel"] == "email"
    assert read_ledger().tables["customers"].customer.tolist() == ["m101@shop.example"]


def test_square_profiles_need_an_address():
    sales, _ = EXPORTS["Square"]
    people = "Reference ID,Email Address,Phone Number,Square Customer ID\n,a@shop.example,,C100\n,,,C101\n"
    settings, _ = run_init({"sales.csv": sales, "people.csv": people})
    assert settings["customers"]["columns"] == {"customer": "Square Customer ID"}
    assert settings["mailing"]["address"] == {"all": ["Email Address"], "sms": ["Phone Number"]}


def test_init_and_check_apply_the_study_s_need_for_good_customers():
    # Each week's largest spender is new, so the top 10% of its ten customers is nobody from the week before.
    sales = "card,date,net\n"
    for day_index in range(28):
        day = date(2024, 1, 1) + timedelta(day_index)
        sales += "".join(f"c{index},{day},{10 + index}\n" for index in range(9)) + f"new{day_index // 7},{day},25\n"
    economics = ["--cost-per-contact", "1", "--margin", "0.3", "--uplift-good", "0.05", "--uplift-bad", "0"]
    assert run_init(sales, *economics)[0]["campaign"]["top_percent"] == 20
    assert CliRunner().invoke(tillwise, ["check", "tillwise.toml"]).exit_code == 0
    settings_path = Path("tillwise.toml")
    settings_path.write_text(
        settings_path.read_text(encoding="utf-8").replace("top_percent = 20", ""), encoding="utf-8"
    )
    result = CliRunner().invoke(tillwise, ["check", "tillwise.toml"])
    assert "no: see the message below" in result.output
    assert "0 are among the top 10%" in str(result.exception)


def test_status_column_is_kept_if_its_first_cancellation_follows_the_sample(monkeypatch):
    monkeypatch.setattr("tillwise.sources.inference.table_samples.SAMPLE_ROWS", 1)
    sales = (
        build_csv("card,date,net,type", "{customer},{day},{net},sale\n{customer},{day},0,sale")
        + "101,2024-04-09,5,cancelled\n"
    )
    assert run_init(sales)[0]["transactions"]["columns"]["status"] == "type"


def test_opt_in_and_opt_out_columns_are_detected_and_applied():
    people = "card,E-mail opt-in,Do not mail by post,Opt-in date\n100,yes,,2020-01-01\n101,no,x,\n"
    settings, _ = run_init(
        {"sales.csv": build_csv("card,date,net,Unsubscribed", "{customer},{day},{net},{is_void}"), "people.csv": people}
    )
    assert settings["transactions"]["columns"]["opt_out"] == "Unsubscribed"
    assert settings["customers"]["columns"] == {
        "customer": "card",
        "consent": {"email": "E-mail opt-in"},
        "opt_out": {"post": "Do not mail by post"},
    }
    assert set(read_ledger().tables["customers"].customer) == CUSTOMER_IDS - VOID_CUSTOMER_IDS


def test_init_prompts_for_unknown_statuses_and_mixed_currencies(monkeypatch):
    sales = build_csv(
        "card,date,net,status,currency", "{customer},{day},{net},{status},eur", statuses=("opłacone", "anulowane")
    )
    sales += "101,2024-02-01,5,opłacone,PLN\n"
    run_init(sales)
    with pytest.raises(UserError):
        read_ledger()
    monkeypatch.setattr(init_prompts, "is_interactive", lambda: True)
    settings, _ = run_init(sales, "--force", user_input="cancelled\nsale\neur\n" + "\n" * 5)
    assert settings["currency"] == "EUR"
    assert read_ledger().summary.money.kept == VALID_AMOUNT


@pytest.mark.parametrize(
    ("amount_template", "flags", "expected"),
    [("£{net}", [], "GBP"), ("${net}", [], None), ("{net}", ["--currency", "jpy"], "JPY")],
)
def test_currency_is_set_only_if_unambiguous(amount_template, flags, expected):
    settings, _ = run_init(build_csv("card,date,net", "{customer},{day}," + amount_template), *flags)
    assert settings.get("currency") == expected


@pytest.mark.slow
def test_non_ascii_headers_work_in_an_ascii_locale():
    write_files(Path(), {"sales.csv": build_csv("会員番号,売上日,お代", "{customer},{day},{net}")})
    ascii_environment = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    for arguments in (["init", "sales.csv", "--column", "amount=お代"], ["check", "tillwise.toml", "--json"]):
        process = subprocess.run([*COMMAND, *arguments], env=ascii_environment, capture_output=True)
        assert process.returncode == 0, process.stderr
    assert json.loads(process.stdout)["money"]["kept"] == TOTAL_AMOUNT


def test_two_opt_out_columns_are_both_applied():
    settings, _ = run_init(
        {"sales.csv": build_csv("card,date,net,Opted out,Suppressed", "{customer},{day},{net},,{is_void}")}
    )
    assert settings["transactions"]["columns"]["opt_out"] == {"all": "Opted out", "all 2": "Suppressed"}
    assert set(read_ledger().tables["customers"].customer) == CUSTOMER_IDS - VOID_CUSTOMER_IDS


def test_customer_column_of_new_and_returning_labels_is_ignored():
    sales = build_csv(
        "Customer,Email,date,net", "{status},m{customer}@shop.example,{day},{net}", statuses=("returning", "new")
    )
    assert run_init(sales)[0]["transactions"]["columns"]["customer"] == "Email"


def test_check_rejects_sales_without_repeat_customers():
    settings = '[transactions]\npath = "sales.csv"\ncolumns = { customer = "card", date = "date", amount = "net" }\n'
    write_files(Path(), {"sales.csv": build_csv("card,date,net", "k{order},{day},{net}"), "tillwise.toml": settings})
    with pytest.raises(UserError, match="everybody buying only once"):
        CliRunner().invoke(tillwise, ["check", "tillwise.toml"], catch_exceptions=False)


def test_large_sales_get_the_same_settings_without_a_ledger(monkeypatch):
    sales = build_csv("card,date,category,net", "{customer},{day},Aisle {item},{net}") + "101,2099-01-01,Aisle 1,5\n"
    expected, _ = run_init(sales, "--exclude-category", "aisle 3")
    monkeypatch.setattr("tillwise.services.ingest.outline_sales.MAX_INSPECTED_BYTES", 0)
    settings, output = run_init(sales, "--force", "--exclude-category", "aisle 3")
    assert "The sales are large" in output
    assert (settings["periods"], settings["exclude"]) == (expected["periods"], expected["exclude"])
