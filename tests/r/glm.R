# R's fits and printed output for tests/test_glm.py. Run from this folder: Rscript glm.R
options(useFancyQuotes = FALSE)
births <- MASS::birthwt
counts <- MASS::menarche
pima <- MASS::Pima.tr2

describe <- function(call) {
  fit <- eval(call)
  # R ties its tolerance for aliasing to epsilon.
  call$control <- list(epsilon = if (anyNA(coef(fit))) 1e-10 else 1e-14, maxit = 200)
  exact <- eval(call)
  types <- c("deviance", "pearson", "response", "working")
  used <- head(which(exact$prior.weights > 0), 12)
  list(
    printed = capture.output(print(fit)), summary = capture.output(print(summary(fit))),
    names = names(coef(exact)), coef = unname(coef(exact)), se = unname(sqrt(diag(vcov(exact)))),
    deviance = deviance(exact), null_deviance = exact$null.deviance, aic = AIC(exact),
    df = c(exact$df.null, exact$df.residual), fitted = unname(fitted(exact)[used]),
    residuals = sapply(types, function(type) unname(residuals(exact, type)[used]), simplify = FALSE)
  )
}

calls <- alist(
  plain = glm(low ~ age + lwt + factor(race) + smoke + ht + ui, binomial, births),
  aliased = glm(low ~ age + I(2 * age) + smoke, binomial, births),
  missing = glm(type ~ ., binomial, pima),
  scales = glm(type ~ I(glu * 1e6) + I(age / 1e4), binomial, pima),
  no_intercept = glm(low ~ 0 + age + smoke, binomial, births),
  only_intercept = glm(low ~ 1, binomial, births),
  probit = glm(low ~ age + lwt + smoke, binomial("probit"), births),
  cloglog = glm(low ~ age + lwt + smoke, binomial("cloglog"), births),
  weights = glm(low ~ age + smoke, binomial, births, weights = ftv),
  offset = glm(low ~ age + offset(-lwt / 200), binomial("cloglog"), births),
  offset_no_intercept = glm(low ~ 0 + age, binomial, births, offset = ui + 0),
  subset = glm(low ~ lwt + smoke, binomial, births, subset = age > 20),
  counts = glm(cbind(Menarche, Total - Menarche) ~ Age, binomial("probit"), counts),
  proportions = glm(I(Menarche / Total) ~ Age, binomial, counts, weights = Total)
)
answers <- lapply(calls, describe)
sampled <- glm(low ~ age + smoke, quasibinomial, births, weights = lwt / 130,
               control = list(epsilon = 1e-14))
answers$sampling <- list(coef = unname(coef(sampled)),
                         se = unname(sqrt(diag(sandwich::vcovHC(sampled, type = "HC0")))))
jsonlite::write_json(answers, "glm.json", digits = I(13), na = "null")
