# glmnet's answers for tests/fitting/test_penalised_against_r.py. Run from this folder.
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
every_level <- function(g) model.matrix(~ 0 + factor(unclass(g)))
esoph_x <- cbind(every_level(esoph$agegp), every_level(esoph$alcgp))
glass <- as.matrix(MASS::fgl[, c("RI", "Na", "Mg", "Al", "Ba")])
kind <- factor(as.character(MASS::fgl$type), c("Con", "Head", "Tabl", "Veh", "WinF", "WinNF"))
classes <- function(...) {
  fit <- glmnet(glass, kind, family = "multinomial", thresh = 1e-20, maxit = 1e8, ...)
  coef <- do.call(cbind, lapply(coef(fit), function(b) t(as.matrix(b))))
  list(penalties = fit$lambda, coef = unname(coef), deviance = deviance(fit))
}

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
  grouped = path(esoph_x, cbind(esoph$ncontrols, esoph$ncases), alpha = 0.9, nlambda = 20),
  bounded = path(
    x, y, alpha = 0.5, lambda = given,
    lower.limits = c(-1, 0, rep(-Inf, 5)), upper.limits = c(rep(Inf, 5), 0.2, Inf)
  ),
  classes_lasso = classes(nlambda = 8, lambda.min.ratio = 0.01),
  classes_mixed = classes(alpha = 0.5, lambda = given, weights = 1 + seq_along(kind) %% 3),
  classes_ridge = classes(alpha = 0, lambda = given)
)
cv <- cv.glmnet(
  x, y, family = "binomial", weights = weights, foldid = row %% 7 + 1, thresh = 1e-22,
  lambda = exp(seq(log(0.1), log(0.0005), length.out = 25))
)
classes_cv <- cv.glmnet(
  glass, kind, family = "multinomial", alpha = 0.5, foldid = seq_along(kind) %% 4 + 1,
  thresh = 1e-20, maxit = 1e8, lambda = c(0.2, 0.1, 0.05, 0.02, 0.01)
)
kept <- c("lambda", "cvm", "cvsd", "lambda.min", "lambda.1se")
jsonlite::write_json(
  list(paths = paths, cv = cv[kept], classes_cv = classes_cv[kept]),
  "penalised.json", auto_unbox = TRUE, digits = I(10)
)
