"""`tillwise init` infers a settings file from sales files, and `tillwise check` reconciles them."""

import json
import random
import tomllib
from datetime import date, timedelta
from pathlib import Path

import pytest
from click.testing import CliRunner
from sales_files import ingest_sales, write_files

from tillwise.cli import init_prompts
from tillwise.cli.main import tillwise
from tillwise.config.settings import load_settings
from tillwise.runtime.errors import UserError

ECONOMICS_OPTIONS = ["--cost-per-contact", "2.5", "--margin", "0.3", "--uplift-good", "0.05", "--uplift-bad", "0"]
PRICES = [120 + 90 * item for item in range(9)]
SHOPIFY_CSV = """\
Name,Email,Financial Status,Total,Created at,Lineitem quantity,Lineitem name,Lineitem price,Cancelled at,\
Lineitem discount
#1,ann@example.com,paid,24.00,2025-05-11 23:55:16 -0400,2,Wax,10.00,,1.00
#1,,,,,1,Mug,5.00,,0.00
#2,bob@example.com,paid,15.00,2025-05-12 09:00:00 -0400,1,Wax,10.00,2025-05-13 09:00:00 -0400,0.00
#2,,,,,1,Mug,5.00,,0.00
#3,,refunded,5.00,2025-05-12 09:00:00 -0400,1,Mug,5.00,,0.00
"""


@pytest.fixture(autouse=True)
def _change_to_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def build_sales_csv(header, row_template, day_offsets=range(120)):
    """Return simulated sales with two receipts of two lines for each day, each line formatted by `row_template`."""
    rng = random.Random(0)
    lines = [header] if header else []
    for receipt, day_offset in enumerate([*day_offsets, *day_offsets]):
        customer_id = 1000 + rng.randrange(30)
        items = [(rng.randrange(len(PRICES)), rng.choice([1, 1, 2, 3])) for _ in range(2)]
        total = sum(quantity * PRICES[item] for item, quantity in items)
        for item, quantity in items:
            line = row_template.format(
                customer=customer_id,
                day=date(2024, 1, 1) + timedelta(day_offset),
                receipt=receipt,
                item=item,
                quantity=quantity,
                price=PRICES[item],
                net=quantity * PRICES[item],
                total=total,
            )
            lines.append(line)
    return "\n".join(lines) + "\n"


def run_command(*arguments, user_input=None):
    return CliRunner().invoke(tillwise, arguments, input=user_input, catch_exceptions=False).output


def run_init(files, *flags, user_input=None):
    """Write `files` and run `init` on them. Return the parsed settings file and the terminal output."""
    write_files(Path(), files)
    output = run_command("init", *files, *flags, user_input=user_input)
    return tomllib.loads(Path("tillwise.toml").read_text(encoding="utf-8")), output


def test_european_export_needs_only_the_economics_options():
    text = build_sales_csv("Kundennummer;Datum;Umsatz", "Zoë{customer};{day:%d.%m.%Y};{net},50")
    settings, output = run_init({"umsatz.csv": f"Umsätze 2024\n\n{text}".encode("cp1252")}, *ECONOMICS_OPTIONS)
    columns = {"customer": "Kundennummer", "date": "Datum", "amount": "Umsatz"}
    parse_format = {"encoding": "cp1252", "date_format": "%d/%m/%Y", "decimal": ","}
    assert settings["transactions"] == {"path": "umsatz.csv", "columns": columns, **parse_format}
    assert settings["periods"] == {"length": "4 weeks"}
    assert "Zoë10" in output
    assert load_settings(Path("tillwise.toml")).campaign.cost_per_contact == 2.5


def test_japanese_headers_and_cp932_are_detected():
    text = build_sales_csv("会員番号,売上日,商品名,数量,金額", "{customer},{day:%Y/%m/%d},目薬{item},{quantity},{net}")
    source = run_init({"uriage.csv": text.encode("cp932")})[0]["transactions"]
    assert source["encoding"] == "cp932"
    assert source["columns"] == {
        "customer": "会員番号",
        "date": "売上日",
        "amount": "金額",
        "product": "商品名",
        "quantity": "数量",
    }


@pytest.mark.parametrize(("encoding", "expected"), [("utf-8", None), ("utf-16", "utf-16"), ("cp1252", "cp1252")])
def test_an_encoding_is_proposed_only_for_bytes_that_are_not_utf8(encoding, expected):
    text = build_sales_csv("card,date,net", "{customer},{day},{net}") + "Élise,2024-01-01,5\n"
    assert run_init({"s.csv": text.encode(encoding)})[0]["transactions"].get("encoding") == expected


def test_economics_have_no_defaults_and_run_lists_the_unset_settings():
    run_init({"s.csv": build_sales_csv("card,date,net", "{customer},{day},{net}")}, "--margin", "0.3")
    with pytest.raises(UserError, match=r": campaign.cost_per_contact, campaign.uplift_good, campaign.uplift_bad\."):
        run_command("run", "tillwise.toml")


@pytest.mark.parametrize(
    ("header", "row_template", "expected"),
    [
        ("AMOUNT,SALES_PRICE", "{quantity},{net}", {"quantity": "AMOUNT", "amount": "SALES_PRICE"}),
        ("qty,price", "{quantity},{price}", {"quantity": "qty", "unit_price": "price"}),
        ("qty,amount", "{quantity},{price}", {"quantity": "qty", "unit_price": "?"}),
        ("amount", "{quantity}", {"amount": "?"}),
        ("qty,unit price,total", "{quantity},{price},{total}", {"quantity": "qty", "unit_price": "unit price"}),
        ("total", "{total}", {"order_subtotal": "total"}),
    ],
)
def test_money_columns_are_inferred_from_values_or_left_unset(header, row_template, expected):
    text = build_sales_csv(f"card,date,receipt,sku,{header}", "{customer},{day},{receipt},{item}," + row_template)
    columns = run_init({"s.csv": text})[0]["transactions"]["columns"]
    money_roles = columns.keys() & {"amount", "unit_price", "quantity", "order_subtotal"}
    assert {role: columns[role] for role in money_roles} == expected


def test_headerless_columns_stay_unset_until_guesses_are_accepted():
    files = {"s.csv": build_sales_csv(None, "{receipt},{day},{customer},{net}.50")}
    assert run_init(files)[0]["transactions"]["columns"] == {"customer": "?", "date": 2, "amount": "?"}
    settings, _ = run_init(files, "--force", "--accept-guesses", "--column", "basket=1")
    assert settings["transactions"]["columns"] == {"customer": 3, "date": 2, "amount": 4, "basket": 1}


def test_each_file_is_assigned_to_its_settings_table():
    header = "card,date,sku,net"
    row_template = "{customer},{day},{item},{net}"
    files = {
        "sales-01.csv": build_sales_csv(header, row_template, range(60)),
        "sales-02.csv": build_sales_csv(header, row_template, range(60, 120)),
        "items.csv": "sku,name,category\n1,Tea,Drinks\n2,Test,Health\n",
        "people.csv": "card,gender,age\n1001,F,30\n",
        "opt-outs.csv": "card\n1002\n",
    }
    settings, _ = run_init(files, "--exclude-category", "Health")
    assert settings["transactions"]["path"] == "sales*.csv"
    assert settings["products"]["columns"] == {"product": "sku", "product_name": "name", "category": "category"}
    assert settings["customers"]["path"] == "people.csv"
    assert settings["exclude"] == {"do_not_contact": "opt-outs.csv", "categories": ["Health"]}


def test_interactive_init_prompts_for_ambiguous_settings(monkeypatch):
    monkeypatch.setattr(init_prompts, "is_interactive", lambda: True)
    text = build_sales_csv(
        "who,date,net,category", "{customer},{day:%d/%m/%Y},{net},aisle {item}", [*range(12), *range(31, 43)]
    )
    answers = ["nobody", "", "eur", "%d/%m/%Y", "2.5", "0", "30", "0.3", "0.05", "", "isle 3", "aisle 3", ""]
    settings, output = run_init({"s.csv": text}, user_input="\n".join(answers) + "\n")
    assert settings["transactions"]["columns"]["customer"] == "who"
    assert settings["transactions"]["date_format"] == "%d/%m/%Y"
    assert settings["currency"] == "EUR"
    assert list(settings["campaign"].values()) == [2.5, 0, 0.3, 0.05, "?"]
    assert settings["exclude"]["categories"] == ["aisle 3"]
    assert 'The nearest is "aisle 3"' in output


def test_existing_settings_file_is_not_overwritten_without_force():
    Path("tillwise.toml").write_text("# mine")
    with pytest.raises(UserError, match="--force"):
        run_init({"s.csv": SHOPIFY_CSV})
    assert Path("tillwise.toml").read_text() == "# mine"


def test_a_shopify_export_reconciles_and_is_refused_as_too_short():
    assert "too short" in run_init({"orders.csv": SHOPIFY_CSV}, *ECONOMICS_OPTIONS)[1]
    result = CliRunner().invoke(tillwise, ["check", "tillwise.toml", "--json"])
    assert json.loads(result.stdout)["money"] == {"read": 44, "kept": 24, "set_aside": {"cancelled": 20}}
    assert "too short for four periods" in str(result.exception)


def test_shopify_export_is_detected_under_manual_settings():
    columns = {
        "customer": "Email",
        "date": "Created at",
        "unit_price": "Lineitem price",
        "quantity": "Lineitem quantity",
    }
    assert [(line[0], line[-1]) for line in ingest_sales(SHOPIFY_CSV, columns).lines] == [
        ("ann@example.com", 5),
        ("ann@example.com", 19),
    ]


def test_check_prints_periods_and_available_steps_and_saves_dropped_rows():
    run_init({"s.csv": build_sales_csv("card,date,net", "{day:%d},{day},10") + "Total,,4800\n"})
    lines = [" ".join(line.split()) for line in run_command("check", "tillwise.toml").splitlines()]
    assert "Set aside: totals or footer 1 4,800.00" in lines
    assert "Period IV (2024-04-02 to 2024-04-29) 112 1,120.00 28" in lines
    assert "Choice space no: it needs a column for product" in lines
    assert "Total" in Path("tillwise-out/check/set-aside.csv").read_text(encoding="utf-8")
