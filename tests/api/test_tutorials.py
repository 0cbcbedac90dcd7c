"""Every figure that five published tutorials print. Their files lie beside the checkout."""

import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import fastlogit as fl
from reference import tutorial_data, tutorial_file, tutorial_split

SUMMARY, BRIEF = (
    ("Deviance Residuals:", "Number of Fisher"),
    ("Coefficients:\n", "Residual Deviance"),
)
MULTIPLE = "Purchased ~ Gender + Age + EstimatedSalary"
ALL_LAGS = "Direction ~ Lag1 + Lag2 + Lag3 + Lag4 + Lag5 + Volume"


def assert_printed(values, figures):
    """Each value rounds to the figure that was printed."""
    for value, figure in zip(np.ravel(values), figures.split(), strict=True):
        last_place = 10.0 ** Decimal(figure).as_tuple().exponent
        assert abs(value - float(figure)) <= last_place * 0.500001, figure


def assert_in_tutorial(name, shown, marks):
    """The lines from one mark to the other stand in the tutorial, to the character."""

    def lines(text):
        return "\n".join(re.sub("^##", "", line).strip() for line in text.splitlines())

    block = re.search(f"{marks[0]}.*?{marks[1]}[^\n]*", lines(str(shown)), re.DOTALL).group()
    text = tutorial_file(f"../tutorials/{name}.txt").read_text(encoding="utf-8")
    assert block + "\n" in lines(text)


@pytest.fixture
def adverts():
    data = tutorial_data("Social_Network_Ads")
    gender = pd.Categorical(data["Gender"], ["Male", "Female"]).rename_categories(["1", "0"])
    return data.assign(Gender=gender)


def test_1_the_classes(adverts):
    assert list(adverts["Purchased"].value_counts()) == [257, 143]
    assert_printed(adverts["Purchased"].value_counts(normalize=True), "0.6425 0.3575")


@pytest.mark.parametrize("formula", ["Purchased ~ Age", MULTIPLE])
def test_1_the_printed_models(adverts, formula):
    model = fl.glm(formula, adverts)
    assert_in_tutorial("1-social-network-ads", model, BRIEF)
    assert_in_tutorial("1-social-network-ads", model.summary(), SUMMARY)


def test_1_age_alone(adverts):
    model = fl.glm("Purchased ~ Age", adverts)
    fitted, test = model.fitted, model.lr_test()
    assert_printed(fitted[:6], "0.01149707 0.19295760 0.04182836 0.05009205 0.01149707 0.05009205")
    assert_printed([fitted.min(), fitted.max()], "0.009536473 0.9641822")
    assert_printed(model.coef, "-8.0441425 0.1889496")
    assert_printed(model.odds_ratios()["odds_ratio"], "0.0003209765 1.2079800978")
    assert_printed([test.df, test.statistic, test.p_value], "1 185.3117 3.3555e-42")
    wald = [np.sqrt(model.vcov.loc["Age", "Age"]), model.z["Age"], model.p_values["Age"]]
    assert_printed(wald, "0.01915181 9.865891 5.85129e-23")
    # The last two of the fifteen digits depend on the machine.
    assert_printed(model.predict({"Age": [33]}, type="link"), "-1.808804953512")
    assert_printed(model.predict({"Age": [33]}), "0.1407826199458")


def test_1_three_predictors(adverts):
    model = fl.glm(MULTIPLE, adverts)
    fitted, test = model.fitted, model.lr_test()
    first = "0.0007061408 0.0314610656 0.0063340671 0.0132775722 0.0056085336 0.0191141370"
    assert_printed(fitted[:6], first)
    assert_printed([fitted.min(), fitted.max()], "0.0005440362 0.9988217")
    assert_printed(model.coef, "-1.244979e+01 -3.338434e-01 2.369694e-01 3.644119e-05")
    assert_printed(model.odds_ratios()["odds_ratio"], "3.918543e-06 7.161659e-01 1.267402 1.000036")
    per_10_000 = model.odds_ratios(per={"EstimatedSalary": 10_000})
    assert_printed(per_10_000.loc["EstimatedSalary", "odds_ratio"], "1.44")
    assert_printed([test.df, test.statistic, test.p_value], "3 245.7297 5.487701e-53")
    assert_printed(model.se[1:], "3.052264e-01 2.637705e-02 5.472858e-06")
    assert_printed(model.z[1:], "-1.093757 8.983922 6.658530")
    assert_printed(model.p_values[1:], "2.740618e-01 2.612829e-19 2.765798e-11")
    person = {"Gender": ["0"], "Age": [33], "EstimatedSalary": [42_000]}
    assert_printed(model.predict(person, type="link"), "-3.433113915192")
    assert_printed(model.predict(person), "0.0312764482939")


def test_1_levels_and_labels_can_be_chosen_in_the_formula():
    formula = MULTIPLE.replace(
        "Gender", "factor(Gender, levels=c('Male', 'Female'), labels=c(1, 0))"
    )
    assert_printed(fl.glm(formula, tutorial_data("Social_Network_Ads")).coef.iloc[1], "-0.3338434")


def test_2_gradient_descent_and_scikit_learns_penalty():
    from fastlogit.sklearn import LogisticRegression

    train, test = tutorial_split("Social_Network_Ads", "Social_Network_Ads_train_rows_sklearn")
    X, y = train[["Age", "EstimatedSalary"]], train["Purchased"]
    standard = (X - X.mean()) / X.std(ddof=0)
    descent = fl.LogisticRegressionGD(random_state=1).fit(standard, y)
    assert_printed([descent.intercept_, *descent.coef_], "-1.0033502 2.2667111 1.2134442")
    assert_printed(2 * len(y) * descent.cost_[-1], "223.1889")

    unscaled = fl.LogisticRegressionGD(random_state=1).fit(X, y)
    matrix = fl.confusion_matrix(test["Purchased"], unscaled.predict(test))
    assert (matrix.tn, matrix.fp, matrix.fn, matrix.tp) == (65, 3, 8, 24)

    ridge = LogisticRegression(tol=1e-10).fit(standard, y)
    assert_printed([*ridge.intercept_, *ridge.coef_[0]], "-0.952323 2.076696 1.110300")


def test_2_the_catools_split():
    train, _ = tutorial_split("Social_Network_Ads", "Social_Network_Ads_train_rows_catools")
    model = fl.glm("Purchased ~ scale(Age) + scale(EstimatedSalary)", train)
    assert_printed(model.coef, "-1.189534 2.616297 1.400939")


def test_3_exams():
    exams = fl.csv(tutorial_file("ex2data1.csv"), header=False)
    model = fl.glm("V3 ~ V1 + V2", exams)
    assert_in_tutorial("3-exams-and-stock-market", model.summary(), SUMMARY)
    assert_printed(model.evaluate(exams).accuracy, "0.89")
    assert_printed(model.predict({"V1": [20], "V2": [100]}), "0.2912049")


def test_3_the_whole_market():
    market = tutorial_data("Smarket")
    model = fl.glm(ALL_LAGS, market)
    assert_in_tutorial("3-exams-and-stock-market", model.summary(), SUMMARY)
    assert_printed((model.predict(type="class") == market["Direction"]).mean(), "0.5216")


def test_3_the_market_before_2005():
    market = tutorial_data("Smarket")
    early = market["Year"] < 2005
    model, late = fl.glm(ALL_LAGS, market, subset=early), market[~early]
    assert_in_tutorial("3-exams-and-stock-market", model.summary(), SUMMARY)
    matrix = fl.confusion_matrix(late["Direction"], model.predict(late, type="class"))
    assert_printed([*np.ravel(matrix.table), matrix.accuracy], "77 97 34 44 0.4801587")

    model = fl.glm("Direction ~ Lag1 + Lag2", market, subset=early)
    matrix = model.evaluate(late).confusion_matrix
    assert_printed([*np.ravel(matrix.table), matrix.accuracy], "35 35 76 106 0.5595238")
    assert matrix.no_information_rate == matrix.accuracy


@pytest.fixture
def care():
    train, _ = tutorial_split("quality", "quality_train_rows")
    return fl.glm("PoorCare ~ OfficeVisits + Narcotics", train)


def test_4_a_stratified_split_has_the_same_shares():
    quality = tutorial_data("quality")
    train, test = fl.split(quality, "PoorCare", train=0.7, seed=88)
    assert_printed(quality["PoorCare"].value_counts(normalize=True), "0.74809 0.25191")
    assert_printed([len(test) / len(quality), len(train) / len(quality)], "0.29771 0.70229")
    assert_printed([test["PoorCare"].mean(), train["PoorCare"].mean()], "0.25641 0.25000")
    assert_printed(quality["OfficeVisits"].quantile(np.arange(5) / 4), "0.0 7.0 12.0 18.5 46.0")
    assert_printed(quality["Narcotics"].quantile(np.arange(5) / 4), "0 0 1 3 59")


def test_4_the_summary(care):
    assert_in_tutorial("4-care-quality", care.summary(digits=3, scipen=10), SUMMARY)
    assert_printed(care.odds_ratios()["odds_ratio"][1:], "1.084761 1.063968")


def test_4_what_doubled_odds_do_to_probabilities():
    table = fl.shift_odds_table(2)
    assert_printed(table["after"], "0.18 0.33 0.46 0.57 0.67 0.75 0.82 0.89 0.95")
    assert_printed(table["difference"], "0.08 0.13 0.16 0.17 0.17 0.15 0.12 0.09 0.05")
    assert_printed(table["risk_ratio"], "1.82 1.67 1.54 1.43 1.33 1.25 1.18 1.11 1.05")


def test_4_one_more_unit_at_the_medians(care):
    points = {"OfficeVisits": [12, 13, 12, 13], "Narcotics": [1, 1, 2, 2]}
    assert_printed(care.predict(points), "0.17831 0.19054 0.18757 0.20029")
    effects = care.marginal_effects(at="median", step=1, data=tutorial_data("quality"))
    # The tutorial subtracts probabilities that it has already rounded.
    assert effects.loc["OfficeVisits", "effect"] == pytest.approx(0.01223, abs=1e-5)


@pytest.mark.parametrize(
    ("quantile", "figures"),
    [(0.25, "0.119554 0.008833 0.006682"), (0.75, "0.294214 0.017173 0.013038")],
)
def test_4_one_more_unit_at_the_quartiles(care, quantile, figures):
    point = tutorial_data("quality")[["OfficeVisits", "Narcotics"]].quantile(quantile).to_dict()
    effects = care.marginal_effects(at=point, step=1)["effect"]
    assert_printed([care.scorer().score(point), *effects], figures)


def test_5_credit_default():
    train, test = tutorial_split("Default", "Default_train_rows")
    model = fl.glm("default ~ balance", train)
    assert_printed([*model.coef, model.iterations], "-10.81 0.00560152 8")
    log_odds = model.predict(type="link")[:6]
    assert list(log_odds.index + 1) == [2369, 5273, 9290, 1252, 8826, 356]
    assert_printed(log_odds, "-5.523309 -5.005989 -5.153738 -4.109757 -6.722855 -6.788078")
    first = "0.003976737 0.006653152 0.005744575 0.016146766 0.001201653 0.001125864"
    assert_printed(model.predict()[:6], first)
    assert_printed(model.predict({"balance": [2300]}), "0.8886683")
    assert list(model.predict(type="class")[:6]) == ["No"] * 6
    assert_printed(model.evaluate(train).confusion_matrix.table, "7691 186 37 86")
    assert_printed(fl.roc(test["default"], model.predict(test)).auc, "0.9320589")

    actual, predicted = test["default"] == "Yes", model.predict(test) > 0.5
    as_caret = fl.confusion_matrix(actual.astype(int), predicted.astype(int), positive=0)
    assert_in_tutorial("5-credit-default", as_caret, ("Confusion Matrix and", "'Positive' Class"))
    assert fl.confusion_matrix(actual, predicted).sensitivity == 15 / 61
