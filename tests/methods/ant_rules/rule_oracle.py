"""Apply printed rules to rows, independently of the model."""

import re

import pandas as pd


def evaluate_clause(clause, row):
    name, predicate = re.fullmatch(r"\(?(\w+) (.*?)\)?", clause).groups()
    value = row[name]
    if pd.isna(value) or predicate == "is missing":
        return pd.isna(value) and predicate.startswith("is missing")
    predicate = predicate.removeprefix("is missing or ").removeprefix("is ")
    if predicate == "not missing":
        return True
    if quoted := re.findall("“(.*?)”", predicate):
        operator, is_found = predicate.partition("“")[0], value in quoted
        if "contain" in operator:
            is_found = any(each.casefold() in value.casefold() for each in quoted)
        return is_found != bool(re.search("not|none", operator))
    parse = pd.Timestamp if isinstance(value, pd.Timestamp) else float
    pattern = "(above|later than|at most|no later than) (.*)"
    bounds = [re.fullmatch(pattern, part).groups() for part in predicate.split(" but ")]
    return all(
        (value > parse(text)) == (operator in ("above", "later than")) for operator, text in bounds
    )
