# glmnet's answers for tests/test_penalised_against_r.py. Run from this folder.
library(glmnet)
glmnet.control(epsnr = 1e-14, mxitnr = 1000)

mroz <- carData::Mroz
x <- model.matrix(lfp ~ k5 + k618 + age + wc + hc + lwg + inc, mroz)[, -1]
y <- as.numeric(mroz$lfp == "yes")
row <- seq_along(y) - 1
weights <- 0.5 + row %% 4
offset <- (row %% 5 - 2) / 4
given <- c(0.1, 0.03, 0.01, 0.001)

path <- function(x, y, family = "binomial", ...) {
  fit <- glmnet(x, y, family = family, thresh = 1e-22, maxit = 1e7, ...)
  list(penalties = fit$lambda, coef = unname(t(as.matrix(coef(fit)))), deviance = deviance(fit))
}
wide <- outer(0:29, 1:60, function(i, j) sin(i * j + j * j))
esoph_x <- model.matrix(~ factor(unclass(agegp)) + factor(unclass(alcgp)), esoph)[, -1]

paths <- list(
  lasso = path(x, y),
  ridge = path(x, y, alpha = 0, nlambda = 20),
  mixed = path(x, y, alpha = 0.4, nlambda = 20),
  weights = path(x, y, alpha = 0.7, nlambda = 20, weights = weights),
  offset = path(x, y, nlambda = 20, offset = offset),
  factors = path(x, y, alpha = 0.5, nlambda = 20, penalty.factor = c(0, 1, 3, 1, Inf, 0.5, 1)),
  raw = path(x, y, alpha = 0.5, nlambda = 20, standardize = FALSE),
  origin = path(x, y, alpha = 0.5, nlambda = 20, intercept = FALSE),
  probit = path(x, y, binomial("probit"), alpha = 0.5, lambda = given),
  cloglog = path(x, y, binomial("cloglog"), alpha = 0.5, lambda = given),
  wide = path(wide, as.numeric(wide[, 1] + wide[, 2] > 0), nlambda = 10),
  grouped = path(esoph_x, cbind(esoph$ncontrols, esoph$ncases), nlambda = 20)
)
cv <- cv.glmnet(
  x, y, family = "binomial", weights = weights, foldid = row %% 7 + 1, thresh = 1e-22,
  lambda = exp(seq(log(0.1), log(0.0005), length.out = 25))
)
jsonlite::write_json(
  list(paths = paths, cv = cv[c("lambda", "cvm", "cvsd", "lambda.min", "lambda.1se")]),
  "penalised.json", auto_unbox = TRUE, digits = I(10)
)
