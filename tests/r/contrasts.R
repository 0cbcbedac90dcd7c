# R's answers for tests/effects/test_contrast.py and test_other_models.py. Run from this folder.
# Standardised probabilities come from each package's own predict(), with numerical derivatives.
library(splines)
library(emmeans)
options(warn = -1)

# Values, and their delta-method errors, of a function of the coefficients.
delta <- function(f, theta, V) {
  J <- sapply(seq_along(theta), function(j) {
    h <- replace(0 * theta, j, 1e-4 * sqrt(V[j, j]))
    (f(theta + h) - f(theta - h)) / (2 * h[j])
  })
  J <- matrix(J, ncol = length(theta))
  unname(cbind(c(f(theta)), sqrt(diag(J %*% V %*% t(J)))))
}
set_to <- function(rows, name, value) {
  rows[[name]][] <- value
  rows
}
figures <- function(x) {
  found <- as.data.frame(summary(x, infer = TRUE, type = "response"))
  at <- match("SE", names(found))
  unname(as.matrix(found[c(at - 1, at, at + 2, at + 3, ncol(found))]))
}

titanic <- na.omit(carData::TitanicSurvival)
binary <- glm(survived ~ ns(age, 3) * sex + passengerClass * sex, binomial, titanic, epsilon = 1e-14)
risk <- function(theta, name, value, rows = titanic) {
  binary$coefficients <- theta
  mean(predict(binary, set_to(rows, name, value), type = "response"))
}
of_binary <- function(f) delta(f, coef(binary), vcov(binary))
by_class <- function(theta, scale) {
  sapply(split(titanic, titanic$passengerClass), function(rows) {
    scale(risk(theta, "sex", "male", rows)) - scale(risk(theta, "sex", "female", rows))
  })
}
scales <- list(difference = identity, ratio = log, odds_ratio = qlogis)
standardised <- lapply(scales, function(scale) list(
  sex = of_binary(function(b) scale(risk(b, "sex", "male")) - scale(risk(b, "sex", "female"))),
  age = of_binary(function(b) scale(risk(b, "age", 60)) - scale(risk(b, "age", 20))),
  within = of_binary(function(b) by_class(b, scale)),
  between = of_binary(function(b) by_class(b, scale)[-1] - by_class(b, scale)[1])
))
point <- emmeans(binary, "passengerClass", at = list(age = 30, sex = "male"), data = titanic)
all_pairs <- list(
  difference = figures(contrast(regrid(point), "revpairwise", adjust = "holm")),
  ratio = figures(contrast(regrid(point, "log"), "revpairwise", adjust = "holm")),
  odds_ratio = figures(contrast(point, "revpairwise", adjust = "holm"))
)

# For a model of several classes, `means(theta, rows)` gives each class's average probability.
by_classes <- function(means, theta, V, rows, number, factor) {
  levels <- levels(rows[[factor]])
  moved <- function(b, step) means(b, set_to(rows, number, rows[[number]] + step))
  at <- function(b, level) means(b, set_to(rows, factor, level))
  list(
    slope = delta(function(b) (moved(b, 1e-2) - moved(b, -1e-2)) / 2e-2, theta, V),
    step = delta(function(b) moved(b, 10) - moved(b, 0), theta, V),
    levels = delta(function(b) c(sapply(levels[-1], function(v) at(b, v) - at(b, levels[1]))), theta, V),
    ratio = delta(function(b) log(at(b, levels[2]) / at(b, levels[1])), theta, V)
  )
}
probabilities <- function(grid) unname(as.matrix(as.data.frame(grid)[c("prob", "SE")]))

women <- carData::Womenlf
multinomial <- lapply(c("partic ~ hincome + children", "partic ~ hincome * children"), function(f) {
  model <- nnet::multinom(as.formula(f), women, reltol = 1e-16, maxit = 1e4, trace = FALSE, Hess = TRUE)
  X <- function(rows) model.matrix(delete.response(terms(model)), rows)
  means <- function(b, rows) colMeans(proportions(exp(cbind(0, X(rows) %*% matrix(b, ncol = 2))), 1))
  stopifnot(all.equal(means(c(t(coef(model))), women), colMeans(fitted(model)), check.attributes = FALSE))
  model$call$formula <- as.formula(f)
  grid <- emmeans(model, ~ partic | children, at = list(hincome = 15), mode = "prob", data = women)
  c(by_classes(means, c(t(coef(model))), vcov(model), women, "hincome", "children"), list(
    formula = f, point = probabilities(grid), ratios = unname(exp(c(t(coef(model)))))
  ))
})

values <- carData::WVS[seq(1, 5381, 5), ]
cases <- list(c("poverty ~ age + country", "logit"), c("poverty ~ poly(age, 2) * country", "probit"))
ordinal <- lapply(cases, function(case) {
  model <- ordinal::clm(as.formula(case[1]), data = values, link = case[2], gradTol = 1e-10)
  means <- function(b, rows) {
    model$coefficients <- b
    model$alpha[] <- b[1:2]
    model$beta[] <- b[-(1:2)]
    colMeans(predict(model, rows[c("age", "country")])$fit)
  }
  grid <- emmeans(model, ~ poverty | country, at = list(age = 40), mode = "prob", data = values)
  c(by_classes(means, coef(model), vcov(model), values, "age", "country"), list(
    formula = case[1], link = case[2], point = probabilities(grid), ratios = unname(exp(model$beta))
  ))
})

herds <- lme4::glmer(cbind(incidence, size - incidence) ~ period + (1 | herd), lme4::cbpp, binomial, nAGQ = 25)
periods <- emmeans(herds, "period")
mixed <- list(
  difference = figures(contrast(regrid(periods), "trt.vs.ctrl", adjust = "none")),
  odds_ratio = figures(contrast(periods, "trt.vs.ctrl", adjust = "none"))
)

jsonlite::write_json(
  list(standardised = standardised, all_pairs = all_pairs, multinomial = multinomial, ordinal = ordinal, mixed = mixed),
  "contrasts.json", digits = I(10), auto_unbox = TRUE
)
