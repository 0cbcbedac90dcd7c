"""Fit, read and use a model. The data is simulated, by simulate_adverts.py."""

from pathlib import Path

import pandas as pd

import fastlogit as fl

adverts = pd.read_csv(Path(__file__).with_name("adverts_simulated.csv"))
model = fl.glm("Purchased ~ Gender + Age + EstimatedSalary", adverts)
print(model.summary(), end="\n\n")

visitors = pd.DataFrame(
    {"Gender": ["Female", "Male"], "Age": [33, 52], "EstimatedSalary": [42_000, 90_000]}
)
print(visitors.assign(probability=model.predict(visitors)))
