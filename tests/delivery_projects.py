"""Builds a small launched campaign without a run, for the tests of delivery.

Customers 1 to 8 are contacted by e-mail, 9 and 10 by SMS, and 11 by post. Customers 12 to 14 are controls.
"""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pandas as pd

from tillwise.config.settings import load_settings
from tillwise.schemas.campaign_records import Campaign
from tillwise.services.deliver import deliver_to_destination
from tillwise.storage.campaign_repository import MAILING_FILE, add_campaign, read_bounces
from tillwise.storage.spreadsheet import write_exact_csv

ACTIONS = ["email"] * 8 + ["sms"] * 2 + ["post"] + ["email"] * 3
CUSTOMER_IDS = [f"{number:04}" for number in range(1, len(ACTIONS) + 1)]
CONTACT_IDS = CUSTOMER_IDS[:11]
EMAILS = [f"c{number}@shop.example" for number in range(1, 9)]
PHONE_NUMBERS = ["+447700900009", "+447700900010"]
SETTINGS = """
country = "GB"
transactions = { path = "sales.csv", columns = { customer = "id", date = "date", amount = "net" } }
customers = { path = "customers.csv", columns = { customer = "id" } }
exclude = { do_not_contact = "opt-outs.csv" }
mailing = { columns = ["Name", "E-mail", "Mobile"] }
campaign = { margin = 0.3, uplift_good = 0.1, uplift_bad = 0.1, cost_per_contact = 1 }
actions = { email = { channel = "email" }, sms = { channel = "sms" }, post = { channel = "post" } }
"""


@dataclass
class DeliveryProject:
    directory: Path

    @property
    def settings_file(self):
        return self.directory / "tillwise.toml"

    @property
    def campaign_directory(self):
        return self.directory / "campaigns" / "july"

    def append_text(self, file_name, text):
        with (self.directory / file_name).open("a", encoding="utf-8") as file:
            file.write(text + "\n")

    def add_destination(self, name="test", **settings):
        lines = [f"{key} = '{value}'" for key, value in settings.items()]
        self.append_text("tillwise.toml", "\n".join([f"[destinations.{name}]", *lines]))

    def deliver(self, name="test"):
        return deliver_to_destination(self.campaign_directory, name, actor="analyst")

    def list_bounced_ids(self):
        return sorted(read_bounces(self.campaign_directory).customer)


def create_delivery_project(directory):
    project = DeliveryProject(directory.resolve())
    numbers = pd.RangeIndex(1, len(CUSTOMER_IDS) + 1).astype("str")
    details = pd.DataFrame(
        {"Name": "Zoë", "E-mail": "C" + numbers + "@Shop.example", "Mobile": "07700 9000" + numbers.str.zfill(2)}
    )
    details.assign(id=CUSTOMER_IDS).to_csv(directory / "customers.csv", index=False)
    pd.DataFrame({"id": CUSTOMER_IDS, "date": "2024-06-30", "net": 5}).to_csv(directory / "sales.csv", index=False)
    project.append_text("opt-outs.csv", "customer")
    project.append_text("tillwise.toml", SETTINGS)

    settings = load_settings(project.settings_file)
    members = pd.DataFrame({"customer": CUSTOMER_IDS, "action": ACTIONS, "chance": 0.5, "explore": False, "reason": ""})
    members["contacted"] = members.customer.isin(CONTACT_IDS)
    campaign = Campaign.from_members(
        members,
        actions=settings.every_action,
        name="july",
        start=date(2024, 7, 1),
        end=date(2024, 7, 31),
        margin=0.3,
        sales_until=date(2024, 6, 30),
        run_dir=settings.out / "runs" / "0001_2024-07-01",
        settings_file=project.settings_file,
        settings=settings.model_dump(mode="json"),
    )
    mailing = members[["customer"]].assign(campaign="july", action=members.action, offer_1="NA").join(details)
    add_campaign(
        settings, campaign, members, lambda path: write_exact_csv(mailing[members.contacted], path / MAILING_FILE)
    )
    return project
