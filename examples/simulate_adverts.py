"""Write adverts_simulated.csv: made-up people, and whether each bought after seeing an advert."""

from pathlib import Path

import numpy as np
import pandas as pd

rng, rows = np.random.default_rng(1), 400
people = pd.DataFrame(
    {
        "Gender": rng.choice(["Female", "Male"], rows),
        "Age": rng.integers(18, 61, rows),
        "EstimatedSalary": rng.lognormal(11, 0.45, rows).round(-3).astype(int),
    }
)
log_odds = -9 + 0.16 * people["Age"] + 3e-5 * people["EstimatedSalary"]
people["Purchased"] = (rng.logistic(size=rows) < log_odds).astype(int)
people.to_csv(Path(__file__).with_name("adverts_simulated.csv"), index=False)
