# R's answers for tests/formula/test_formula_against_r.py. Run from this folder, in a UTF-8 locale.
# Each model is fitted without the data's every fiftieth row, and predicts some of those.
library(splines)
options(warn = -1)

birthwt <- MASS::birthwt
birthwt$race <- c("white", "black", "other")[birthwt$race]
birthwt$smoke <- birthwt$smoke == 1
birthwt[["mother's weight"]] <- birthwt$lwt
birthwt[["年齢"]] <- birthwt$age
birthwt[["उमर"]] <- birthwt$age
# Here an ordered categorical gets treatment contrasts, unless the formula asks for others.
esoph <- datasets::esoph
for (k in 1:3) contrasts(esoph[[k]]) <- "contr.treatment"
sets <- list(
  birthwt = birthwt, Mroz = carData::Mroz, Wells = carData::Wells, Chile = carData::Chile,
  Arrests = carData::Arrests, TitanicSurvival = carData::TitanicSurvival, esoph = esoph,
  menarche = MASS::menarche
)

cases <- list(
  Mroz = c(
    "lfp ~ 1", "lfp ~ .", "lfp ~ . - inc - hc", "lfp ~ (. - lwg - k618)^2", "lfp ~ age*wc",
    "lfp ~ age:wc", "lfp ~ wc:hc", "lfp ~ wc:hc - 1", "lfp ~ 0 + wc + hc", "lfp ~ -1 + age + wc*hc",
    "lfp ~ 0 + age:wc + inc + hc:inc", "lfp ~ wc:age + hc + age", "lfp ~ wc/age", "lfp ~ wc/hc/age",
    "lfp ~ (wc + hc)/(age + inc)", "lfp ~ wc + age %in% wc", "lfp ~ (age + inc) %in% (wc + hc)",
    "lfp ~ (age + wc + hc + k5)^3", "lfp ~ (age + wc + hc)**2 - wc:hc", "lfp ~ age*wc*hc - age:wc",
    "lfp ~ (age + k5):(wc + hc)", "lfp ~ (age + k5)*(wc + hc)", "lfp ~ age + age + wc:age + age:wc",
    "lfp ~ wc + age - 1 + 1", "lfp ~ wc - 0", "lfp ~ wc:age + wc:inc + hc:wc:age",
    "lfp ~ wc/(1 + age) - 1", "lfp ~ age + I(age^2)", "lfp ~ I(age**2/1e3) + I(-age^-1*100)",
    "lfp ~ log(age) + sqrt(k618) + exp(lwg) + abs(inc - 20)",
    "lfp ~ log2(age) + log10(inc + 1) + log1p(k5) + log(k618 + 1, base = 3)",
    "lfp ~ pmin(age, 45) + pmax(inc, 10, age/2)", "lfp ~ I(age%%7) + I(age%/%10) + I(-inc%%3)",
    "lfp ~ floor(lwg) + ceiling(inc/10)", "lfp ~ I(k5 > 0) + I(age >= 40 & wc == 'yes')",
    "lfp ~ I(!k5 > 0 | hc != 'no')*age", "lfp ~ (k5 > 0) + I(wc == hc)", "lfp ~ I(k618 %in% 1:3)",
    "lfp ~ ifelse(k5 > 0, age, 0) + ifelse(inc > 20, 'rich', 'poor')",
    "lfp ~ as.numeric(age > 40) + I((k5 > 0)*inc)", "lfp ~ I(inc*100000) + I(age*0.0001 + .50)",
    "lfp ~ I(k5 + k618 - age + inc + lwg - k5*2 + age/3 + inc/7 - 1)",
    "I(inc > 20) ~ age + wc", "wc == 'yes' ~ age + inc", "relevel(lfp, 'yes') ~ age",
    "I(k5 > 0) ~ .", "lfp ~ age + offset(lwg/2)", "lfp ~ offset(lwg) + wc + offset(-log(age))",
    "lfp ~ scale(age)*scale(inc)", "lfp ~ scale(age, scale = FALSE) + scale(inc, center = FALSE)",
    "lfp ~ scale(age, center = 40, scale = 10) + scale(inc, center = 20)",
    "lfp ~ poly(age, 1)", "lfp ~ poly(age, 2)*wc",
    "lfp ~ poly(inc, degree = 5)", "lfp ~ poly(lwg, 3, raw = TRUE)", "lfp ~ poly(age, 2):poly(inc, 2)",
    "lfp ~ wc:poly(log(age), degree = 2)", "lfp ~ ns(age, df = 4)", "lfp ~ ns(age, 1) + ns(inc, 2)",
    "lfp ~ splines::ns(inc, 3):hc", "lfp ~ ns(age, knots = c(40, 50), Boundary.knots = c(35, 55))",
    "lfp ~ ns(inc, df = 5, Boundary = c(10, 30))", "lfp ~ 0 + ns(age, 4, intercept = TRUE)",
    "lfp ~ bs(age)", "lfp ~ bs(age, df = 6)", "lfp ~ bs(inc, degree = 1, knots = c(15, 25))",
    "lfp ~ bs(age, df = 5, degree = 2, Boundary.knots = c(35, 55))",
    "lfp ~ bs(age, knots = c(45, 45)) + wc", "lfp ~ bs(age, 5, intercept = T) - 1",
    "lfp ~ cut(age, c(0, 35, 45, Inf))", "lfp ~ cut(inc, c(-Inf, 12.345, 20, Inf), right = FALSE)",
    "lfp ~ cut(lwg, c(-Inf, 1, 1.5, 10))", "lfp ~ cut(age, seq(30, 60, by = 10), include.lowest = TRUE)",
    "lfp ~ cut(age, c(30, 45, 60), right = FALSE, include.lowest = TRUE)",
    "lfp ~ cut(inc*1000, c(-100, 15000, 25000, 1e5))",
    "lfp ~ cut(age, c(0, 40, 50, 99), labels = c('young', 'middle', 'old'), ordered_result = TRUE)",
    "lfp ~ cut(age, c(0, 40, 50, 99), labels = FALSE)",
    "lfp ~ round(lwg) + round(inc, 1) + round(age, -1) + trunc(lwg*3) + sign(age - 40)",
    "lfp ~ sin(2*pi*age/12) + cos(2*pi*age/12) + plogis(lwg) + offset(qlogis(age/100))",
    "as.integer(inc > 20) ~ as.logical(k5) + as.double(age) + as.integer(lwg)",
    "lfp ~ interaction(wc, hc) + age", "lfp ~ interaction(k5 > 0, wc, hc):age",
    "lfp ~ relevel(cut(age, c(0, 40, 50, 99)), ref = '(40,50]')"
  ),
  birthwt = c(
    "low ~ smoke", "low ~ 0 + smoke + race", "low ~ smoke:race", "low ~ race*smoke + smoke:age",
    "low ~ `mother's weight`*smoke", "low ~ log(`mother's weight`) + 年齢", "low ~ उमर:race",
    "low ~ factor(ht) + as.factor(ui) + factor(smoke)", "low ~ factor(pmin(ftv, 2))*age",
    "low ~ factor(race, levels = c('white', 'other', 'black'))",
    "low ~ factor(ftv, levels = 0:6, labels = c('none', 'one', 'more', 'more', 'more', 'more', 'more'))",
    "low ~ relevel(factor(race), ref = 'white') + relevel(factor(pmin(ftv, 2)), ref = 2)",
    "low ~ C(factor(race), sum)*smoke", "low ~ C(factor(race), contr.helmert) + age",
    "low ~ C(factor(pmin(ftv, 3)), poly)", "low ~ ordered(pmin(ftv, 2)):smoke + smoke",
    "low ~ I(race %in% c('black', 'other')) + I(smoke*age)", "factor(low, labels = c('ok', 'low')) ~ lwt"
  ),
  Wells = c(
    "switch ~ I(distance/100)*arsenic + I(education/4)", "switch ~ ns(distance, 8) + log(arsenic)",
    "switch ~ poly(arsenic, 6)", "switch ~ ns(education, 5)", "switch ~ association*bs(arsenic, 4)"
  ),
  Chile = c(
    "I(vote == 'Y') ~ region + sex + age + education + log(income)",
    "I(vote == 'Y') ~ scale(income) + ns(statusquo, 3) + factor(population > 1e5)",
    "I(vote == 'Y' | vote == 'U') ~ factor(income)*sex"
  ),
  Arrests = c("released ~ colour*factor(year) + employed + citizen + ordered(pmin(checks, 5))"),
  TitanicSurvival = c(
    "survived ~ sex*passengerClass*age", "survived ~ passengerClass/sex + ns(age, df = 3)"
  ),
  esoph = c(
    "cbind(ncases, ncontrols) ~ agegp + alcgp + tobgp", "cbind(ncases, ncontrols) ~ ordered(alcgp)*C(tobgp, poly)",
    "cbind(ncases, ncontrols) ~ 0 + alcgp + tobgp", "cbind(ncases, ncontrols) ~ .",
    "cbind(ncases, ncontrols) ~ agegp + as.numeric(alcgp)*as.integer(tobgp)",
    "cbind(ncases, ncontrols) ~ I(agegp >= '55-64') + C(alcgp, treatment) + factor(tobgp, ordered = FALSE)"
  ),
  menarche = c("cbind(Menarche, Total - Menarche) ~ Age")
)

# R learns these again from new rows, so its own predictions would not be the model's.
relearnt <- list(Mroz = c(
  "lfp ~ cut(age, 3) + cut(lwg, 2, dig.lab = 2)", "lfp ~ I(scale(age)^2) + poly(scale(inc), 2)",
  "lfp ~ cut(inc, quantile(inc, seq(0, 1, 0.25)), include.lowest = TRUE)",
  "lfp ~ cut(inc, quantile(inc, names = FALSE), include.lowest = TRUE) + as.ordered(pmin(k5, 2))",
  "lfp ~ I(inc/IQR(inc)) + I(lwg/var(lwg)) + ns(age, knots = 40, Boundary.knots = range(age))",
  "lfp ~ I((age - mean(age))/sd(age)) + I(inc > median(inc)) + I(lwg/(max(lwg) - min(lwg)))"
), birthwt = "low ~ factor(ui, labels = c('calm', 'irritable')) + factor(race, labels = 'r')")

answer <- function(set, text, predicts) {
  data <- sets[[set]]
  held <- seq_len(nrow(data)) %% 50 == 0
  # A second fit, from the estimate, takes its covariance at the estimate.
  fit <- glm(as.formula(text), binomial, data[!held, ])
  fit <- glm(as.formula(text), binomial, data[!held, ], start = replace(coef(fit), is.na(coef(fit)), 0))
  new <- head(data[held, ], 6)
  list(
    data = set, formula = text, deparsed = deparse1(as.formula(text)),
    terms = I(attr(terms(fit), "term.labels")), names = I(names(coef(fit))),
    coef = I(unname(coef(fit))), se = I(unname(sqrt(diag(vcov(fit))))),
    deviance = deviance(fit), aic = AIC(fit), missing = length(fit$na.action),
    link = I(if (predicts && any(held)) unname(predict(fit, new)) else numeric())
  )
}
answers <- function(cases, predicts) {
  by_set <- lapply(names(cases), function(set) lapply(cases[[set]], answer, set = set, predicts))
  unlist(by_set, recursive = FALSE)
}

# Bases at points inside and far outside the training range.
x <- carData::Wells$arsenic
at <- c(-5, 0, 0.51, 1, 2.5, 9.65, 12, 40)
bases <- lapply(
  c("poly(x, 3)", "poly(x, 10)", "ns(x, df = 2)", "ns(x, df = 3)", "ns(x, df = 4)", "ns(x, df = 12)",
    "ns(x, df = 3, intercept = TRUE)", "bs(x, df = 7)", "bs(x, df = 8, degree = 5)"),
  function(text) list(term = text, values = unclass(predict(eval(str2lang(text)), at))[, ])
)

# rms's splines: its knots for many rows, for few, and for a tied end; and its columns.
spread <- list(
  many = x, few = head(x, 60), tied_low = pmax(x, 0.7), tied_ends = pmin(pmax(x, 0.7), 4),
  few_tied = pmax(head(x, 90), 0.8), whole = carData::Wells$education
)
restricted <- unlist(lapply(names(spread), function(name) lapply(3:7, function(count) {
  knots <- attr(rms::rcs(spread[[name]], count), "parms")
  columns <- rms::rcs(at, knots)
  list(data = name, count = count, knots = knots, values = matrix(columns, length(at)))
})), recursive = FALSE)
rcs <- rms::rcs
with_rcs <- answer("Mroz", "lfp ~ rcs(inc, 4)*wc + rcs(lwg, c(0, 1, 2))", FALSE)

# Halves, which as floats are a little above or below.
rounded <- lapply(-2:2, function(digits) round(seq(-495, 495, by = 10)/10^(digits + 1), digits))

jsonlite::write_json(
  list(
    models = c(answers(cases, TRUE), answers(relearnt, FALSE), list(with_rcs)), at = at, bases = bases,
    restricted = restricted, rounded = rounded
  ),
  "formulas.json", auto_unbox = TRUE, digits = I(11), na = "null"
)
