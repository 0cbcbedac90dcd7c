# R's intervals, tests and sandwiches for ordinal, multinomial, conditional and mixed models.
# Run from this folder. The data sets match those of tests/inference_cases.py.
suppressMessages({library(ordinal); library(nnet); library(sandwich); library(survival); library(lme4)})
options(warn = -1)
errors <- function(v) unname(sqrt(diag(v)))
numbered <- function(d) {
  row <- seq_len(nrow(d)) - 1
  cbind(d, site = row %% 13, share = 0.5 + (row %% 7) / 4)
}
loss <- function(m) -2 * as.numeric(logLik(m))

# `fit` takes a vector of terms. Every test is then a difference between two whole fits.
nested <- function(fit, terms) {
  whole <- loss(fit(terms))
  list(terms = terms, drop1 = sapply(seq_along(terms), function(k) loss(fit(terms[-k])) - whole),
       anova = -diff(sapply(0:length(terms), function(k) loss(fit(terms[seq_len(k)])))))
}
right <- function(terms, ...) paste(c("1", terms, ...), collapse = " + ")

# The bounds of a numeric column's coefficient, by moving it into the offset.
bounds <- function(fit, terms, column, estimate, se) {
  whole <- loss(fit(terms))
  rise <- function(value) {
    loss(fit(c(setdiff(terms, column), sprintf("offset(%.17g * %s)", value, column)))) - whole - qchisq(0.95, 1)
  }
  sapply(c(-1, 1), function(side) uniroot(rise, estimate + side * se * c(1, 3), tol = 1e-8)$root)
}

# The score test of parallel slopes, from numerical derivatives of the wider model's probabilities.
score_test <- function(m, x, own, inverse) {
  cuts <- length(m$alpha)
  shares <- function(b) {
    extra <- x[, own, drop = FALSE] %*% cbind(0, matrix(b[-seq_len(cuts + ncol(x))], length(own)))
    below <- inverse(outer(-drop(x %*% b[cuts + seq_len(ncol(x))]), b[seq_len(cuts)], "+") - extra)
    c(cbind(below, 1) - cbind(0, below))
  }
  b <- c(m$alpha, m$beta, numeric(length(own) * (cuts - 1)))
  slopes <- sapply(seq_along(b), function(j) (shares(replace(b, j, b[j] + 1e-6)) - shares(replace(b, j, b[j] - 1e-6))) / 2e-6)
  score <- colSums(slopes * c(outer(as.integer(m$y), seq_len(cuts + 1), "==")) / shares(b))
  drop(score %*% solve(crossprod(slopes / sqrt(shares(b))), score))
}

values <- numbered(carData::WVS[seq(1, 5381, 4), ])
ordered_model <- function(link) {
  terms <- c("religion", "degree", "country", "age", "gender")
  fit <- function(terms) clm(as.formula(paste("poverty ~", right(terms))), data = values, link = link)
  m <- clm(poverty ~ religion + degree + country + age + gender, data = values, link = link)
  tight <- list(reltol = 1e-15, maxit = 1000)
  method <- if (link == "logit") "logistic" else link
  p <- MASS::polr(poverty ~ religion + degree + country + age + gender, values, Hess = TRUE, method = method,
                  start = c(m$beta, m$alpha), control = tight)
  order <- c(names(m$beta), names(m$alpha))
  # polr's Hessian is numerical, so the bread is clm's.
  wrapped <- function(meat) errors(vcov(m)[order, order] %*% meat %*% vcov(m)[order, order] * nobs(m))
  x <- model.matrix(~ religion + degree + country + age + gender, values)
  term <- attr(x, "assign")[-1]
  groups <- c(split(seq_along(term), term), list(seq_along(term)))
  c(nested(fit, terms), list(
    bounds = bounds(fit, terms, "age", coef(m)[["age"]], errors(vcov(m))[8]), confint = unname(confint(m)),
    hc0 = wrapped(meat(p)), clustered = wrapped(meatCL(p, values$site, "HC1")),
    step = attr(terms(step(m, trace = 0)), "term.labels"),
    parallel = unname(sapply(groups, function(own) score_test(m, x[, -1], own, binomial(link)$linkinv)))))
}

chile <- na.omit(numbered(carData::Chile)[c("vote", "statusquo", "age", "education", "sex", "site", "share")])
fit <- function(terms, ...) {
  multinom(as.formula(paste("vote ~", right(terms))), chile, trace = FALSE, reltol = 1e-15, maxit = 2000, ...)
}
terms <- c("statusquo", "age", "education", "sex")
x <- model.matrix(~ statusquo + age + education + sex, chile)
sandwich_of <- function(m, weights, cluster) {
  residuals <- (class.ind(chile$vote) - fitted(m)) * weights
  scores <- rowsum(do.call(cbind, lapply(2:4, function(k) x * residuals[, k])), cluster)
  errors(solve(m$Hessian) %*% crossprod(scores) %*% solve(m$Hessian))
}
m <- multinom(vote ~ statusquo + age + education + sex, chile, trace = FALSE, reltol = 1e-15, maxit = 2000, Hess = TRUE)
weighted <- update(m, weights = share)
held <- function(value) {
  # The coefficient of statusquo for the class Y, held by an offset and a mask.
  mask <- rbind(FALSE, cbind(FALSE, matrix(TRUE, 3, ncol(x))))
  mask[4, 3] <- FALSE
  start <- rbind(0, cbind(0, coef(m)))
  start[4, 3] <- value
  2 * nnet(x, class.ind(chile$vote), size = 0, skip = TRUE, softmax = TRUE, mask = c(t(mask)), Wts = c(t(start)),
           trace = FALSE, reltol = 1e-15, maxit = 2000)$value - deviance(m) - qchisq(0.95, 1)
}
unordered <- c(nested(fit, terms), list(
  bounds = sapply(c(-1, 1), function(side) uniroot(held, coef(m)[3, 2] + c(0, side), tol = 1e-8)$root),
  hc0 = sandwich_of(m, 1, seq_len(nrow(x))), sampled = sandwich_of(weighted, chile$share, seq_len(nrow(x))),
  clustered = sandwich_of(m, 1, chile$site) * sqrt(13 / 12)))

pairs <- transform(datasets::infert, noise = (seq_len(248) - 1) %% 13)
fit <- function(terms) clogit(as.formula(paste("case ~", right(terms, "strata(stratum)"))), pairs, method = "breslow")
terms <- c("spontaneous", "induced", "noise")
m <- fit(terms)
loss <- function(m) -2 * tail(m$loglik, 1)
robust <- coxph(Surv(rep(1, 248), case) ~ spontaneous + induced + noise + strata(stratum), pairs, cluster = stratum, ties = "breslow")
conditional <- c(nested(fit, terms), list(bounds = bounds(fit, terms, "induced", coef(m)[[2]], errors(vcov(m))[2]), hc0 = errors(vcov(robust))))
loss <- function(m) -2 * as.numeric(logLik(m))

visits <- transform(MASS::bacteria, noise = (seq_len(220) - 1) %% 13, late = as.numeric(week > 2))
fit <- function(terms) {
  glmer(as.formula(paste("y ~", right(terms, "(1 | ID)"))), visits, binomial, nAGQ = 25,
        control = glmerControl("bobyqa", tolPwrss = 1e-10))
}
terms <- c("trt", "late", "noise")
m <- fit(terms)
mixed <- c(nested(fit, terms), list(bounds = bounds(fit, terms, "late", fixef(m)[["late"]], errors(as.matrix(vcov(m)))[4])))

jsonlite::write_json(
  list(ordinal = lapply(setNames(nm = c("logit", "probit", "cloglog")), ordered_model),
       multinomial = unordered, conditional = conditional, mixed = mixed),
  "inference_kinds.json", auto_unbox = TRUE, digits = I(10), na = "string", null = "null"
)
