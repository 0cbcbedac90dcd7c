# R's answers for the tests of variables, surveys, two-way clusters, dispersion and pooling.
# Run from this folder. The data sets match those of tests/inference_cases.py.
suppressMessages({library(splines); library(sandwich); library(car); library(survey); library(mice); library(rms)})
tight <- glm.control(epsilon = 1e-12, maxit = 200)
errors <- function(v) unname(sqrt(diag(v)))
fit <- function(formula, data, family = binomial) glm(as.formula(formula), family, data, control = tight)

# Each hypothesis is written out as the formula of the smaller model.
titanic <- na.omit(carData::TitanicSurvival)
by_hand <- function(set, data, formula, ...) {
  larger <- fit(formula, data)
  tests <- lapply(list(...), function(right) {
    smaller <- fit(paste(all.vars(as.formula(formula))[1], "~", right), data)
    c(smaller$df.residual - larger$df.residual, smaller$deviance - larger$deviance)
  })
  list(set = set, formula = formula, tests = tests)
}
variables <- list(
  by_hand("TitanicSurvival", titanic, "survived ~ ns(age, 3) * sex + passengerClass * sex",
    age = "passengerClass * sex", `age: nonlinear` = "age * sex + passengerClass * sex",
    `age: interactions` = "ns(age, 3) + passengerClass * sex", sex = "ns(age, 3) + passengerClass",
    `sex: interactions` = "ns(age, 3) + sex + passengerClass", passengerClass = "ns(age, 3) * sex",
    `passengerClass: interactions` = "ns(age, 3) * sex + passengerClass"),
  by_hand("Mroz", carData::Mroz, "lfp ~ wc * bs(age, 4) + inc + I(inc^2) + log(k5 + 1) + poly(lwg, 3)",
    wc = "bs(age, 4) + inc + I(inc^2) + log(k5 + 1) + poly(lwg, 3)",
    `wc: interactions` = "wc + bs(age, 4) + inc + I(inc^2) + log(k5 + 1) + poly(lwg, 3)",
    age = "wc + inc + I(inc^2) + log(k5 + 1) + poly(lwg, 3)",
    `age: nonlinear` = "wc * age + inc + I(inc^2) + log(k5 + 1) + poly(lwg, 3)",
    `age: interactions` = "wc + bs(age, 4) + inc + I(inc^2) + log(k5 + 1) + poly(lwg, 3)",
    inc = "wc * bs(age, 4) + log(k5 + 1) + poly(lwg, 3)",
    `inc: nonlinear` = "wc * bs(age, 4) + inc + log(k5 + 1) + poly(lwg, 3)",
    k5 = "wc * bs(age, 4) + inc + I(inc^2) + poly(lwg, 3)",
    lwg = "wc * bs(age, 4) + inc + I(inc^2) + log(k5 + 1)",
    `lwg: nonlinear` = "wc * bs(age, 4) + inc + I(inc^2) + log(k5 + 1) + lwg"),
  by_hand("Mroz", carData::Mroz, "lfp ~ 0 + wc + wc:inc + ns(log(age), 2)",
    wc = "inc + ns(log(age), 2)", `wc: interactions` = "wc + inc + ns(log(age), 2)",
    age = "wc * inc", `age: nonlinear` = "wc * inc + log(age)",
    inc = "wc + ns(log(age), 2)", `inc: interactions` = "wc + inc + ns(log(age), 2)")
)

# These knots make rms's spline span the same space as ours.
spline <- lrm(survived ~ rcs(age, c(5, 22, 36, 58)) * sex + passengerClass * sex, titanic, eps = 1e-10)
table <- anova(spline)
wald <- list(formula = "survived ~ ns(age, knots = c(22, 36), Boundary.knots = c(5, 58)) * sex + passengerClass * sex",
  tests = setNames(lapply(1:7, function(row) unname(table[row, 2:1])),
    c("age", "age: interactions", "age: nonlinear", "sex", "sex: interactions", "passengerClass", "passengerClass: interactions")))

m <- fit("survived ~ age * sex", titanic)
combinations <- lapply(list(c(0, 1, 0, 1), c(0, 0, 1, 30)), function(w) c(w %*% coef(m), sqrt(w %*% vcov(m) %*% w)))

data(PetersenCL, package = "sandwich")
m <- fit("I(y > 0) ~ x", PetersenCL)
two_way <- lapply(c(HC0 = "HC0", HC1 = "HC1"), function(type) errors(vcovCL(m, ~ firm + year, type)))

# A design with uneven strata, whose primary units are numbered afresh within each.
chile <- carData::Chile
row <- seq_len(nrow(chile)) - 1
chile <- cbind(chile, stratum = floor(sqrt(row) / 6), unit = (row %/% 7) %% 5, weight = 0.5 + (row %% 7) / 4)
formula <- I(vote == "Y") ~ age + education + sex
surveyed <- function(design) {
  m <- svyglm(formula, design, family = quasibinomial, control = tight)
  test <- regTermTest(m, ~ education)
  list(se = errors(vcov(m)), df = m$df.residual, p = unname(coef(summary(m))[, 4]),
       confint = unname(confint(m)), test = c(test$Ftest, test$df, test$ddf, test$p))
}
design <- svydesign(~ unit, strata = ~ stratum, weights = ~ weight, nest = TRUE, data = chile)
surveys <- list(
  whole = surveyed(design),
  subset = surveyed(subset(design, (region == "S" | region == "SA") & (unit > 1 | stratum %% 2 == 0))),
  rows = surveyed(svydesign(~ 1, strata = ~ stratum, weights = ~ weight, data = chile)))

m <- fit("cbind(incidence, size - incidence) ~ factor(period) + size", lme4::cbpp, quasibinomial)
added <- anova(m, test = "F")[-1, ]
quasi <- list(dispersion = summary(m)$dispersion, se = errors(vcov(m)), p = unname(coef(summary(m))[, 4]),
  statistic = added$F, p_value = added$`Pr(>F)`, cook = unname(cooks.distance(m)), rstandard = unname(rstandard(m)))

births <- transform(MASS::birthwt, race = factor(race))[c("low", "age", "lwt", "race", "smoke")]
row <- seq_len(nrow(births)) - 1
births$lwt[row %% 3 == 0] <- NA
births$race[row %% 4 == 1] <- NA
imputed <- mice(births, m = 5, seed = 1, printFlag = FALSE)
fits <- with(imputed, glm(low ~ age + lwt + race + smoke, binomial, control = tight))
together <- pool(fits)
shown <- summary(together, conf.int = TRUE)
d1 <- function(smaller) unname(c(D1(fits, smaller)$result)[1:4])
pooled <- list(
  tables = lapply(complete(imputed, "all"), function(d) list(lwt = d$lwt, race = as.integer(d$race))),
  coef = shown$estimate, se = shown$std.error, p = shown$p.value, lower = shown$`2.5 %`,
  information = as.list(together$pooled[c("df", "riv", "lambda", "fmi")]),
  race = d1(with(imputed, glm(low ~ age + lwt + smoke, binomial, control = tight))),
  all = d1(with(imputed, glm(low ~ 1, binomial, control = tight))))

jsonlite::write_json(
  list(variables = variables, wald = wald, combinations = combinations, two_way = two_way,
       surveys = surveys, quasi = quasi, pooled = pooled),
  "papers.json", auto_unbox = TRUE, digits = I(10), na = "string", null = "null"
)
