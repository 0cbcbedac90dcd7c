# R's answers for the tests of intervals, tests, selection, sandwiches and diagnostics.
# Run from this folder. The data sets match those of tests/inference_cases.py.
suppressMessages({library(splines); library(sandwich); library(car); library(brglm2); library(MASS)})
options(warn = -1)
tight <- glm.control(epsilon = 1e-14, maxit = 200)

numbered <- function(d) {
  row <- seq_len(nrow(d)) - 1
  cbind(d, site = row %% 13, copies = 1 + row %% 3, share = 0.5 + (row %% 7) / 4)
}
sets <- lapply(list(
  birthwt = transform(MASS::birthwt, total = age + lwt), Mroz = carData::Mroz, Chile = carData::Chile,
  menarche = transform(MASS::menarche, rate = Menarche / Total),
  esoph = transform(datasets::esoph, agegp = as.character(agegp), alcgp = as.character(alcgp)),
  mtcars = datasets::mtcars, Cowles = carData::Cowles
), numbered)

case <- function(set, formula, link = "logit", weights = NULL, ...) {
  list(set = set, formula = formula, link = link, weights = weights, ...)
}
fit_of <- function(case, data = sets[[case$set]], weights = case$weights, ...) {
  given <- list(formula = as.formula(case$formula), family = binomial(case$link), data = data, ...)
  do.call(glm, c(given, if (!is.null(weights)) list(weights = data[[weights]])))
}
described <- function(case, ...) c(Filter(Negate(is.null), case), list(...))
columns <- function(table) lapply(unname(as.list(as.data.frame(table))), I)
offset_of <- function(m) if (is.null(m$offset)) 0 * m$y else m$offset

# The profile's bounds by root finding, where confint interpolates.
exact_bounds <- function(m, level = 0.95) {
  known <- !is.na(coef(m))
  x <- model.matrix(m)[, known, drop = FALSE]
  b <- coef(m)[known]
  v <- vcov(m, complete = FALSE)
  se <- sqrt(diag(v))
  bounds <- matrix(NA, length(known), 2)
  bounds[known, ] <- t(sapply(seq_along(b), function(j) {
    rise <- function(value) {
      # glm.fit diverges from its own start on small data, so it gets the regression on this coefficient.
      start <- if (all(se < 1000)) (b + (value - b[j]) * v[, j] / v[j, j])[-j]
      held <- glm.fit(x[, -j, drop = FALSE], m$y, m$prior.weights, start, family = m$family,
                      offset = offset_of(m) + value * x[, j], control = tight)
      held$deviance - m$deviance - qchisq(level, 1)
    }
    if (se[j] > 1000) {
      finite <- uniroot(rise, c(-1, 1), extendInt = "yes", tol = 1e-11)$root
      return(sort(c(finite, sign(b[j]) * Inf)))
    }
    sapply(c(-1, 1) * se[j], function(unit) {
      b[j] + unit * uniroot(function(t) rise(b[j] + t * unit), c(0, 2), extendInt = "upX", tol = 1e-10)$root
    })
  }))
  bounds
}

hosmer_lemeshow <- function(y, p, groups) {
  # Rounding in 0.7 * (n - 1) would put a cut just below the value that it should equal.
  shares <- c(0, seq_len(groups - 1) / groups + 1e-12, 1)
  bin <- droplevels(cut(p, unique(quantile(p, shares)), include.lowest = TRUE))
  observed <- rowsum(cbind(y, 1 - y), bin)
  expected <- rowsum(cbind(p, 1 - p), bin)
  c(sum((observed - expected)^2 / expected), nlevels(bin) - 2)
}

some <- function(values) unname(values[round(seq(1, length(values), length.out = 12))])
errors <- function(v) unname(sqrt(diag(v)))
types <- setNames(nm = c("HC0", "HC1", "HC2", "HC3"))

analyse <- function(case) {
  d <- sets[[case$set]]
  # R's tolerance for aliasing shrinks with its tolerance for the deviance.
  if (identical(case$odd, "aliased")) tight$epsilon <- 1e-10
  m <- fit_of(case, control = tight)
  dropped <- drop1(m, test = "LRT")[-1, ]
  added <- anova(m, test = "LRT")[-1, ]
  # Frequency weights are repeated rows.
  repeated <- if (identical(case$weights, "copies")) d[rep(seq_len(nrow(d)), d$copies), ]
  long <- if (is.null(repeated)) m else fit_of(case, repeated, NULL, control = tight)
  site <- (if (is.null(repeated)) d else repeated)[names(long$y), "site"]
  events <- round(m$y * m$prior.weights)
  y <- unlist(Map(function(k, n) rep(1:0, c(k, n - k)), events, m$prior.weights))
  p <- rep(fitted(m), m$prior.weights)
  null <- glm(y ~ 1, m$family, offset = rep(offset_of(m), m$prior.weights), control = tight)
  if (!attr(terms(m), "intercept")) null <- update(null, ~ 0)
  deviance <- -2 * sum(dbinom(y, 1, p, log = TRUE))
  cox_snell <- 1 - exp((deviance - null$deviance) / length(y))
  plain <- is.null(case$odd)
  # A separated row has a leverage of 1 in R, and HC2 and HC3 are NaN. The others decide the rest.
  rest <- if (identical(case$odd, "separated")) fit_of(case, d[d$ptl < 3, ], control = tight)
  hc <- function(type) {
    if (is.null(rest) || type < "HC2") errors(vcovHC(long, type)) else append(errors(vcovHC(rest, type)), NA, 4)
  }
  cl <- function(type) {
    if (is.null(rest) || type < "HC2") return(errors(vcovCL(long, site, type)))
    append(errors(vcovCL(rest, d$site[d$ptl < 3], type)), NA, 4)
  }
  described(case,
    exact = exact_bounds(m), confint = if (plain) unname(suppressMessages(confint(m))),
    wald = unname(confint.default(m, level = 0.9)),
    null_test = c(m$null.deviance - m$deviance, m$df.null - m$df.residual),
    drop1 = c(list(I(rownames(dropped))), columns(dropped)),
    anova = c(list(I(rownames(added))), columns(added)),
    hc = lapply(types, hc), cl = lapply(types, cl),
    leverage = some(hatvalues(m)), cook = some(cooks.distance(m)),
    deviance_residuals = some(rstandard(m)), pearson_residuals = some(rstandard(m, type = "pearson")),
    vif = if (plain && attr(terms(m), "intercept") && nrow(added) > 1) unname(as.matrix(suppressMessages(vif(m)))[, 1]),
    r2 = list(mcfadden = 1 - deviance / null$deviance, cox_snell = cox_snell,
              nagelkerke = cox_snell / (1 - exp(-null$deviance / length(y))),
              tjur = mean(p[y == 1]) - mean(p[y == 0])),
    hosmer_lemeshow = hosmer_lemeshow(y, p, 10))
}
models <- list(
  plain = case("birthwt", "low ~ age + lwt + factor(race) + smoke + ht"),
  interaction = case("Mroz", "lfp ~ k5 + ns(age, df = 3) + wc * hc + inc:wc + inc"),
  probit_offset = case("Mroz", "lfp ~ k5 + age + wc + offset(lwg/2)", "probit"),
  cloglog = case("Cowles", "volunteer ~ sex + neuroticism * extraversion", "cloglog"),
  frequencies = case("birthwt", "low ~ age + factor(race) + smoke", weights = "copies"),
  missing = case("Chile", "I(vote == 'Y') ~ statusquo + education + log(income) + sex"),
  grouped = case("esoph", "cbind(ncases, ncontrols) ~ agegp + alcgp"),
  grouped_frequencies = case("esoph", "cbind(ncases, ncontrols) ~ alcgp + share", "probit", "copies"),
  proportions = case("menarche", "rate ~ Age + I(Age^2)", "probit", "Total"),
  no_intercept = case("birthwt", "low ~ 0 + factor(race) + lwt"),
  small = case("mtcars", "am ~ wt + hp"),
  aliased = case("birthwt", "low ~ age + lwt + total + smoke", odd = "aliased"),
  separated = case("birthwt", "low ~ age + factor(ptl) + smoke", odd = "separated")
)

sampled <- case("birthwt", "low ~ age + factor(race) + smoke", weights = "share")
m <- fit_of(sampled, control = tight)
sampled <- described(sampled, hc = lapply(types, function(type) errors(vcovHC(m, type))),
                     cl = lapply(types, function(type) errors(vcovCL(m, sets$birthwt$site, type))))

m <- fit_of(models$plain, control = tight)
hypotheses <- lapply(
  list("smoke = ht", c("age = 0", "2*lwt - smoke = 0.5"), c("factor(race)2", "factor(race)3"),
       "(Intercept) + 25 age + 120 lwt = -1"),
  function(h) list(text = I(h), model = unlist(linearHypothesis(m, h)[2, -1], use.names = FALSE),
                   HC3 = unlist(linearHypothesis(m, h, vcov. = vcovHC(m))[2, -1], use.names = FALSE)))

nested <- lapply(list(
  c("lfp ~ age + wc * inc", "lfp ~ inc + age"), c("lfp ~ ns(age, df = 3) + wc", "lfp ~ age"),
  c("lfp ~ factor(k5) + age", "lfp ~ I(k5 > 0)"), c("lfp ~ age + lwg", "lfp ~ age + offset(lwg)"),
  c("lfp ~ k5 + k618 + age", "lfp ~ 0 + I(k5 + k618)")
), function(pair) {
  fits <- lapply(rev(pair), function(formula) fit_of(case("Mroz", formula), control = tight))
  list(formulas = pair, test = unlist(anova(fits[[1]], fits[[2]], test = "LRT")[2, 3:5], use.names = FALSE))
})

search <- function(case, direction, criterion = "aic", scope = NULL, keep = NULL) {
  m <- fit_of(case)
  limits <- list(lower = as.formula(if (is.null(keep)) "~ 1" else keep),
                 upper = if (is.null(scope)) formula(m) else as.formula(scope))
  n <- if (is.null(case$weights)) nobs(m) else sum(sets[[case$set]][[case$weights]])
  best <- step(m, limits, direction = direction, k = if (criterion == "aic") 2 else log(n), trace = 0)
  options <- list(direction = direction, criterion = criterion, scope = scope, keep = keep)
  described(case, options = Filter(Negate(is.null), options), coef = as.list(coef(best)),
            aic = AIC(best), path = I(as.character(best$anova$Step[-1])))
}
wide <- "low ~ age + lwt + factor(race) + smoke + ptl + ht + ui + ftv"
searches <- list(
  search(case("birthwt", wide), "backward"),
  search(case("birthwt", wide), "backward", "bic", keep = "~ age"),
  search(case("birthwt", wide, "probit", "copies"), "both", "bic"),
  search(case("birthwt", "low ~ age + lwt + smoke + ht + ui + ftv"), "both", scope = "~ .^2"),
  search(case("Mroz", "lfp ~ 1 + offset(lwg/2)"), "forward", scope = "~ (k5 + age + wc + hc + inc)^2"),
  search(case("Mroz", "lfp ~ (k5 + age + wc + hc)^3 + poly(inc, 2)", "cloglog"), "backward"),
  search(case("Mroz", "lfp ~ 0 + wc + hc + k618 + age + k5"), "backward"),
  search(case("birthwt", "low ~ age + lwt + total + smoke + ftv"), "backward"),
  search(case("esoph", "cbind(ncases, ncontrols) ~ share + agegp"), "both", scope = "~ . + alcgp + site")
)

# Firth's penalised deviance, written out, and minimised with some coefficients held.
penalised <- function(m, x, b) {
  eta <- drop(x %*% b) + offset_of(m)
  logs <- switch(m$family$link,
    logit = cbind(plogis(eta, log.p = TRUE), plogis(-eta, log.p = TRUE), dlogis(eta, log = TRUE)),
    probit = cbind(pnorm(eta, log.p = TRUE), pnorm(-eta, log.p = TRUE), dnorm(eta, log = TRUE)),
    cloglog = cbind(log(-expm1(-exp(eta))), -exp(eta), eta - exp(eta)))
  w <- m$prior.weights * exp(2 * logs[, 3] - logs[, 1] - logs[, 2])
  -2 * sum(m$prior.weights * (m$y * logs[, 1] + (1 - m$y) * logs[, 2])) -
    c(determinant(crossprod(x * sqrt(w)))$modulus)
}
least <- function(m, held, values, keep = seq_along(coef(m))) {
  x <- model.matrix(m)[, keep, drop = FALSE]
  free <- setdiff(keep, held)
  axes <- solve(chol(crossprod(x[, free, drop = FALSE])))
  at <- function(u) replace(replace(0 * keep, held, values), free, axes %*% u)
  objective <- function(u) min(penalised(m, x, at(u)), 1e10, na.rm = TRUE)
  flat <- if (length(held)) -qr.solve(x[, free, drop = FALSE], x[, held, drop = FALSE] %*% values) else 0 * free
  along <- qr.solve(x[, free, drop = FALSE], m$linear.predictors - offset_of(m)) + flat
  # On small data there are several minima.
  set.seed(1)
  scattered <- if (nrow(x) < 50 || grepl("bwt", colnames(x)[2])) {
    replicate(10, flat + (along - flat) * runif(1, 0, 3) + axes %*% rnorm(length(free), 0, 8), FALSE)
  }
  min(sapply(c(list(flat, along), scattered), function(b) {
    nlminb(solve(axes, b), objective, control = list(rel.tol = 1e-14, iter.max = 500, eval.max = 2000))$objective
  }))
}
firth <- function(case) {
  m <- fit_of(case, method = "brglmFit", type = "MPL_Jeffreys", epsilon = 1e-9, maxit = 5000,
              slowit = 0.5, start = 0 * coef(fit_of(case)))
  if (!m$converged) stop("no convergence: ", case$formula, ", ", case$link)
  b <- coef(m)
  se <- errors(vcov(m))
  term <- attr(model.matrix(m), "assign")
  best <- penalised(m, model.matrix(m), b)
  bound <- function(j, side) {
    rise <- function(t) least(m, j, b[j] + side * t * se[j]) - best - qchisq(0.95, 1)
    b[[j]] + side * se[j] * uniroot(rise, c(0, 2), extendInt = "upX", tol = 1e-9)$root
  }
  zeroed <- function(held, keep = seq_along(b)) least(m, held, 0 * held, keep)
  described(case, coef = unname(b), se = se, deviances = c(m$deviance, m$null.deviance, m$aic),
    exact = t(sapply(seq_along(b), function(j) c(bound(j, -1), bound(j, 1)))),
    null_test = zeroed(which(term > 0)) - best,
    drop1 = I(sapply(1:max(term), function(k) zeroed(which(term == k)) - best)),
    anova = I(sapply(1:max(term), function(k) {
      zeroed(which(term == k), which(term <= k)) - zeroed(integer(), which(term <= k))
    })),
    hc = if (is.null(case$weights)) errors(vcovHC(m, "HC0")), leverage = some(hatvalues(m)))
}
firths <- list()
for (link in c("logit", "probit", "cloglog")) {
  cases <- list(
    offset = case("birthwt", "low ~ age + factor(race) + offset(smoke/2)", link, "copies"),
    grouped = case("esoph", "cbind(ncases, ncontrols) ~ alcgp + share", link),
    separated = case("birthwt", "low ~ age + factor(ptl) + smoke", link),
    complete = case("birthwt", "low ~ I(bwt < 2500) + age", link),
    cars = case("mtcars", "am ~ wt + qsec", link))
  firths[paste(names(cases), link, sep = "_")] <- lapply(cases, firth)
}

jsonlite::write_json(
  list(models = lapply(models, analyse), sampled = sampled, hypotheses = hypotheses, nested = nested,
       searches = searches, firth = firths),
  "inference.json", auto_unbox = TRUE, digits = I(10), na = "string", null = "null"
)
