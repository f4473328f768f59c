import pandas as pd
import pytest

from tillwise.config.campaign_settings import MailingSettings
from tillwise.runtime.errors import UserError
from tillwise.services.addresses import find_reachable

DETAILS = pd.DataFrame(
    {
        "Name": ["Ann", "Bo", "Cy", "Di", ""],
        "E-mail Address": ["ann@example.org", "bo@example.org", " ", "NULL", ""],
        "Accepts Email": "yes",
        "Address 1": ["1 High St", "", "3 High St", "", ""],
        "Address 2": "",
        "Postcode": ["N1", "", "", "", ""],
    },
    index=["both", "email", "street", "name", "absent"],
)
EVERYBODY = list(DETAILS.index)


@pytest.mark.parametrize(
    ("columns", "address", "channel", "expected"),
    [
        ([], {}, "email", EVERYBODY),
        (list(DETAILS), {}, "email", ["both", "email"]),
        (list(DETAILS), {}, "postcard", ["both", "street"]),
        (list(DETAILS), {}, "sms", EVERYBODY),
        (["Name"], {}, "main", EVERYBODY),
        (["Name"], {}, "email", EVERYBODY),
        (["Name"], ["Name"], "main", ["both", "email", "street", "name"]),
        (["Postcode"], {}, "main", ["both"]),
        (["Name", "E-mail Address"], {}, "main", ["both", "email"]),
        (["Name", "Postcode"], {}, "main", ["both", "email", "street", "name"]),
        (list(DETAILS), ["Address 1", "Postcode"], "main", ["both"]),
        (list(DETAILS), {"Main": "E-mail Address", "post": "Address 1"}, "main", ["both", "email"]),
        (list(DETAILS), [], "email", EVERYBODY),
    ],
)
def test_reachable_customers_have_the_address_of_the_channel(columns, address, channel, expected):
    is_reachable = find_reachable(DETAILS, channel, MailingSettings(columns=columns, address=address))
    assert DETAILS.index[is_reachable].tolist() == expected


@pytest.mark.parametrize("header", ["First name", "last_name", "Salutation", "Prénom", "Vorname", "氏名"])
def test_empty_personalization_column_does_not_make_a_customer_unreachable(header):
    details = pd.DataFrame({header: ["Ann", ""]})
    assert find_reachable(details, "main", MailingSettings(columns=[header])).tolist() == [True, True]


def test_unknown_channel_with_two_address_types_is_rejected_only_if_they_disagree():
    mailing = MailingSettings(columns=list(DETAILS))
    with pytest.raises(UserError, match=r'"E-mail Address" or "Address 1", and 2 customers'):
        find_reachable(DETAILS, "main", mailing)
    assert find_reachable(DETAILS.loc[["both", "name"]], "main", mailing).tolist() == [True, False]
