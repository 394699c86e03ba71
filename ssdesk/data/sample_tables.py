"""The sample tables, as CSV sources.

Iris (R. A. Fisher) and wine (M. Forina, S. Aeberhard) come with scikit-learn. The rest are
generated.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

from ssdesk.data.table import Source


class _SpendingProfile(NamedTuple):
    probability: float
    median_amount: float
    merchants: str  # Comma-separated, by descending frequency, as are `notes`.
    notes: str


_SPENDING_PROFILES = {
    "Travel": _SpendingProfile(
        0.22,
        48,
        "Northline Rail,Citycab Taxis,Skyhop Airways,Harbour Inn Hotel,Metro Transit,"
        "Coastal Rail,Parkview Hotel,Airport Taxis,Swift Coaches,Island Ferries",
        "train ticket,taxi from the station,return flight,hotel room,two nights' stay,rail fare,"
        "bus pass,airport transfer,seat reservation,cab home",
    ),
    "Meals": _SpendingProfile(
        0.24,
        21,
        "Copper Kettle Cafe,Pizza Piazza,Daily Grind Coffee,Noodle Yard,Corner Bakery,"
        "Harbour Inn Restaurant,Green Bowl Deli,Station Cafe,Spice Route Kitchen,Burger Barn",
        "lunch,coffee and cake,dinner,sandwiches,breakfast,pizza,tea and biscuits,catering,"
        "drinks and snacks,evening meal",
    ),
    "Office supplies": _SpendingProfile(
        0.16,
        32,
        "Paperclip Stationers,Inkwell Direct,Deskworks,Quickprint,Box and Label Co,"
        "Toner Depot,Office Corner,Penmark Supplies",
        "printer paper,toner,pens and notebooks,envelopes,ink cartridges,desk organiser,"
        "whiteboard markers,folders,name badges,stamps",
    ),
    "Software": _SpendingProfile(
        0.14,
        55,
        "Cloudnest Hosting,Taskpilot.io,Mailforge,Pixelsuite Apps,Vaultkey Software,"
        "Domainry.com,Meetwave Online,Backupbay Cloud",
        "monthly subscription,licence renewal,cloud storage,domain name,extra user seats,"
        "web hosting,video call plan,annual licence,app upgrade",
    ),
    "Vehicles": _SpendingProfile(
        0.14,
        44,
        "Redstar Fuel,Ringroad Service Station,Easypark,Voltway Charging,Treadwell Tyres,"
        "Hilltop Garage,Sparkle Car Wash,Junction Fuel Stop",
        "diesel for the van,petrol,parking,full tank,new tyre,car wash,oil change,"
        "charging the van,bridge toll",
    ),
    "Repairs": _SpendingProfile(
        0.10,
        70,
        "Hammer and Nail Hardware,Brightspark Electrical,Flowfix Plumbing,Timberline DIY,"
        "Keysafe Locksmiths,Clearview Glazing,Toolshed Hire",
        "fix leaking tap,light bulbs,paint and brushes,replace door lock,boiler repair,"
        "screws and brackets,broken window,drill hire",
    ),
}
# These occur in every class.
_GENERAL_MERCHANTS = ("Shopzone Marketplace", "Freshway Stores", "Paylink", "Valuemart")
_GENERAL_NOTES = ("", "", "receipt attached", "approved by manager", "urgent", "lost the receipt")
_NOTE_PREFIXES = ("", "", "", "paid for ", "extra ", "reorder: ")
_NOTE_SUFFIXES = (
    *[""] * 4,
    " for the workshop",
    " for the sales team",
    ", client visit",
    " (trade fair)",
    ", north office",
    " for new starters",
)
_LOCATIONS = ("Leeds", "York", "Bristol", "Cardiff", "Glasgow", "Derby", "London", "Ltd")


def generate_sample_source(sample_id: str) -> Source:
    generators = {
        "payments": _generate_payments,
        "customers": _generate_customers,
        "iris": _load_iris,
        "wine": _load_wine,
        "gaussians": _generate_seven_gaussians,
        "two-groups": _generate_two_groups,
    }
    frame = generators[sample_id](np.random.default_rng(0))
    return Source(f"{sample_id}.csv", frame.to_csv(index=False, lineterminator="\n").encode())


def _generate_payments(rng: np.random.Generator) -> pd.DataFrame:
    row_count, labelled_count = 2_000, 150
    probabilities = [profile.probability for profile in _SPENDING_PROFILES.values()]
    categories = rng.choice(list(_SPENDING_PROFILES), row_count, p=probabilities)
    frame = pd.DataFrame([_generate_payment(_SPENDING_PROFILES[name], rng) for name in categories])
    day_offsets = np.sort(rng.integers(180, size=row_count)).astype("m8[D]")
    frame.insert(0, "date", np.datetime64("2025-01-06") + day_offsets)
    is_labelled = rng.permutation(row_count) < labelled_count
    return frame.assign(category=np.where(is_labelled, categories, ""))


def _generate_payment(profile: _SpendingProfile, rng: np.random.Generator) -> dict[str, str]:
    def sample_zipf(items: str) -> str:
        options = items.split(",")
        weights = 1 / np.arange(2, len(options) + 2)
        return str(rng.choice(options, p=weights / weights.sum()))

    is_general_merchant, is_general_note = rng.random(2) < (0.25, 0.35)
    name = rng.choice(_GENERAL_MERCHANTS) if is_general_merchant else sample_zipf(profile.merchants)
    variants = (
        name,
        f"{name} {rng.choice(_LOCATIONS)}",
        f"{name.upper()} {rng.integers(100, 10_000)}",
        f"POS*{name.upper().replace(' ', '')[:12]}",
    )
    note = rng.choice(_NOTE_PREFIXES) + sample_zipf(profile.notes) + rng.choice(_NOTE_SUFFIXES)
    return {
        "merchant": rng.choice(variants),
        "note": rng.choice(_GENERAL_NOTES) if is_general_note else note,
        "amount": f"{profile.median_amount * rng.lognormal(0, 0.8):.2f}",
    }


def _load_iris(_: np.random.Generator) -> pd.DataFrame:
    from sklearn.datasets import load_iris

    iris = load_iris(as_frame=True)
    return iris.data.assign(species=iris.target_names[iris.target])


def _load_wine(_: np.random.Generator) -> pd.DataFrame:
    from sklearn.datasets import load_wine

    wine = load_wine(as_frame=True)
    return wine.data.assign(cultivar=np.array(["first", "second", "third"])[wine.target])


def _generate_seven_gaussians(rng: np.random.Generator) -> pd.DataFrame:
    """After Albalate, Suchindranath and Minker (2011): 250 points each, slightly overlapping."""
    angles = np.arange(6) * np.pi / 3
    centres = np.vstack([[0, 0], 5.5 * np.column_stack([np.cos(angles), np.sin(angles)])])
    component = rng.permutation(np.repeat(np.arange(7), 250))
    x, y = rng.normal(centres[component]).round(3).T
    return pd.DataFrame({"x": x, "y": y, "cloud": np.array(list("ABCDEFG"))[component]})


def _generate_two_groups(rng: np.random.Generator) -> pd.DataFrame:
    """After the two-phase paper's synthetic table: two informative columns and three others."""
    group = rng.permutation(np.repeat([0, 1], 294))
    first, second = rng.normal(np.array([5.0, 19.6])[group], 3.0, size=(2, len(group)))
    noise = rng.uniform(0, 25, size=(3, len(group)))
    columns = dict(zip(("f1", "f2", "f3", "f4", "f5"), (first, second, *noise), strict=True))
    return pd.DataFrame(columns).round(2).assign(group=np.array(["low", "high"])[group])


def _generate_customers(rng: np.random.Generator) -> pd.DataFrame:
    row_count = 3_000
    plan = rng.choice(["basic", "team", "enterprise"], row_count, p=[0.5, 0.35, 0.15])
    log_size = np.select([plan == "basic", plan == "team"], [1.0, 2.3], 3.6)
    seats = np.ceil(rng.lognormal(log_size, 0.5))
    activity = rng.normal(size=row_count)
    logins = np.round(np.exp(2.4 + 0.7 * activity))
    idle_days = np.round(np.exp(2.0 - 0.7 * activity + rng.normal(scale=0.6, size=row_count)))
    tickets = rng.poisson(rng.gamma(1.2, 1.5, row_count))
    contract = rng.choice(["monthly", "yearly"], row_count, p=[0.6, 0.4])
    risk = -1.6 * activity + 0.7 * tickets + 1.5 * (contract == "monthly") - 3.2
    growth = 1.8 * activity + 1.1 * log_size - 0.3 * tickets - 2.4
    probabilities = softmax(2.5 * np.column_stack([risk, growth, np.zeros(row_count)]), axis=1)
    class_codes = (rng.random((row_count, 1)) > probabilities.cumsum(axis=1)[:, :-1]).sum(axis=1)
    frame = pd.DataFrame(
        {
            "account_id": [f"AC-{number}" for number in 10_000 + rng.permutation(row_count)],
            "signed_up": np.datetime64("2021-01-04")
            + rng.integers(1_400, size=row_count).astype("m8[D]"),
            "region": rng.choice(["North", "South", "East", "West"], row_count),
            "plan": plan,
            "contract": contract,
            "seats": seats.astype(int),
            "monthly_spend": (seats * rng.uniform(9, 15, row_count)).round(2),
            "logins_per_month": pd.array(logins, dtype="Int64"),
            "days_since_login": idle_days.astype(int),
            "support_tickets": tickets,
            "outlook": np.array(["at risk", "growing", "steady"])[class_codes],
        }
    )
    for name, missing_fraction in {
        "region": 0.04,
        "logins_per_month": 0.06,
        "outlook": 0.94,
    }.items():
        frame[name] = frame[name].mask(rng.random(row_count) < missing_fraction)
    return frame
