"""A simulated table, and a model of each kind that is served."""

import warnings
from functools import cache

import numpy as np
import pandas as pd

import fastlogit as fl

FORMULA = "bought ~ ns(age, df = 3) + log(income) * region + member"
RECORD = {"age": 41, "income": 52_000.0, "region": "north", "member": True}


@cache
def customers(rows=1500):
    rng = np.random.default_rng(7)
    data = pd.DataFrame(
        {
            "age": rng.integers(18, 80, rows),
            "income": np.exp(rng.normal(10.5, 0.5, rows)),
            "region": rng.choice(["east", "north", "south"], rows),
            "member": rng.random(rows) < 0.4,
            "year": rng.integers(2004, 2007, rows),
            "children": rng.choice(["0", "1", "2", "3+"], rows),
        },
        index=np.arange(rows)[::-1] * 2,
    )
    log_odds = (data.age - 50) / 25 + data.member - (data.region == "east") / 2
    data["bought"] = np.where(rng.logistic(size=rows) < log_odds, "yes", "no")
    return data


def numbers():
    return customers()[["age", "income", "year"]].to_numpy()


@cache
def model(kind="formula"):
    data = customers()
    match kind:
        case "formula":
            return fl.glm(FORMULA, data)
        case "aliased":
            return fl.glm("bought ~ age + I(2 * age) + offset(age / 90)", data, link="probit")
        case "separated":
            no_buyers_in_the_east = data[(data.region != "east") | (data.bought == "no")]
            with warnings.catch_warnings(action="ignore", category=fl.SeparationWarning):
                return fl.glm("bought ~ age + region", no_buyers_in_the_east)
        case "penalised":
            return fl.glm("bought ~ age + region", data, penalty=0.01)
        case "matrix":
            return fl.glm_fit(numbers(), data.bought.to_numpy() == "yes")
