# R's answers for tests/test_marginal_effects.py, test_odds_ratios.py and test_tidy.py.
# Run from this folder. Marginal effects are worked out in full from expanded model matrices.
library(MASS)
library(splines)
options(warn = -1)

birthwt <- MASS::birthwt
birthwt$smoke <- birthwt$smoke == 1
esoph <- datasets::esoph
# The levels are sorted ignoring case, as they are when the data comes as text.
sorted <- function(x) factor(as.character(x), levels(x)[order(tolower(levels(x)), method = "radix")])
esoph[1:3] <- lapply(esoph[1:3], sorted)
Mroz <- carData::Mroz
Mroz$n <- 1 + seq_len(nrow(Mroz)) %% 3
sets <- list(
  birthwt = birthwt, Mroz = Mroz, Wells = carData::Wells, Chile = carData::Chile, esoph = esoph
)

fit <- function(case) {
  data <- sets[[case$data]]
  # Weights are counts, so the knots are those of the repeated rows.
  if (!is.null(case$weights)) data <- data[rep(seq_len(nrow(data)), data[[case$weights]]), ]
  link <- if (is.null(case$link)) "logit" else case$link
  model <- glm(as.formula(case$formula), binomial(link), data, epsilon = 1e-14)
  model$rows <- data[rownames(model$model), ]
  model
}

# The mean probability over `rows`, and its gradient in the coefficients.
mean_of <- function(model, rows, w) {
  terms <- delete.response(terms(model))
  frame <- model.frame(terms, rows, xlev = model$xlevels)
  X <- model.matrix(terms, frame, contrasts.arg = model$contrasts)
  eta <- drop(X %*% coef(model)) + if (is.null(model.offset(frame))) 0 else model.offset(frame)
  c(sum(w * model$family$linkinv(eta)), colSums(X * w * model$family$mu.eta(eta))) / sum(w)
}

effects_of <- function(case) {
  model <- fit(case)
  V <- if (is.null(case$robust)) vcov(model) else sandwich::vcovHC(model, case$robust)
  rows <- model$rows
  w <- model$prior.weights
  columns <- intersect(all.vars(delete.response(terms(model))), names(rows))
  is_factor <- function(name) !is.numeric(rows[[name]]) || name %in% case$factors
  levels <- lapply(rows[columns], function(x) sort(unique(x)))
  if (identical(case$at, "median")) {
    point <- rows[1, ]
    for (name in columns) {
      x <- rep(rows[[name]], w)
      point[[name]] <- if (is_factor(name)) levels[[name]][which.max(table(x))] else median(x)
    }
    rows <- point
    w <- 1
  } else {
    for (name in names(case$at)) rows[[name]][] <- case$at[[name]]
  }
  with_value <- function(name, value) {
    changed <- rows
    changed[[name]][] <- value
    mean_of(model, changed, w)
  }
  found <- list()
  for (name in setdiff(columns, case$skip)) {
    x <- rows[[name]]
    changes <- if (is_factor(name)) {
      first <- with_value(name, levels[[name]][1])
      lapply(levels[[name]][-1], function(level) with_value(name, level) - first)
    } else if (is.null(case$step)) {
      list((with_value(name, x + 1e-5) - with_value(name, x - 1e-5)) / 2e-5)
    } else {
      list(with_value(name, x + case$step) - with_value(name, x))
    }
    found[[name]] <- unname(lapply(changes, function(d) c(d[1], sqrt(d[-1] %*% V %*% d[-1]))))
  }
  c(case, list(effects = found))
}

curved <- "lfp ~ poly(age, 2) * wc + log(inc + 1) * k5 + ns(lwg, df = 3):hc"
marginal <- lapply(list(
  list(data = "Mroz", formula = "lfp ~ age + inc + wc + k5"),
  list(data = "Mroz", formula = "lfp ~ age + inc + wc + k5", step = 2.5, link = "probit"),
  list(data = "Mroz", formula = "lfp ~ age + scale(inc) + wc", at = "median", weights = "n"),
  list(data = "Mroz", formula = "lfp ~ 0 + wc + I(age/10)", step = -1, link = "cloglog"),
  list(data = "Mroz", formula = curved),
  list(data = "Mroz", formula = curved, link = "probit", weights = "n"),
  list(data = "Mroz", formula = curved, link = "cloglog", step = 1),
  list(data = "Mroz", formula = curved, at = "median"),
  list(data = "Mroz", formula = curved, at = list(age = 40, hc = "yes")),
  list(data = "Mroz", formula = curved, robust = "HC3"),
  list(data = "Mroz", formula = "lfp ~ age + I(age^2) + wc + offset(-log(age) + inc/50)", skip = "inc"),
  list(data = "Mroz", formula = "lfp ~ I(inc/age) + sqrt(age) + exp(-lwg) + abs(inc - 20.0001)"),
  list(data = "Mroz", formula = "lfp ~ pmin(age, 45.5) + log10(age) + I(2^lwg) + log1p(k5 + k618)"),
  list(data = "Mroz", formula = "lfp ~ ifelse(wc == 'yes', age, 0) + log2(age):age + bs(inc, df = 5)"),
  list(data = "Wells", formula = "switch ~ I(distance/100) * arsenic * association"),
  list(data = "Chile", formula = "I(vote == 'Y') ~ C(region, sum) + sex * statusquo + age"),
  list(data = "birthwt", formula = "low ~ factor(race) * smoke + lwt", factors = "race"),
  list(data = "birthwt", formula = "low ~ cut(lwt, c(0, 120, Inf)) + age", step = 10),
  list(data = "esoph", formula = "cbind(ncases, ncontrols) ~ agegp + tobgp + alcgp")
), effects_of)

contrast_at <- function(model, name, at) {
  means <- emmeans::emmeans(model, name, at = at, data = model$rows)
  found <- summary(emmeans::contrast(means, "trt.vs.ctrl"), type = "response", infer = TRUE, adjust = "none")
  unname(as.matrix(found[c("odds.ratio", "asymp.LCL", "asymp.UCL", "p.value")]))
}
crossed <- fit(list(data = "Mroz", formula = "lfp ~ age * wc + poly(inc, 2) + k5"))
cells <- fit(list(data = "birthwt", formula = "low ~ factor(race) * smoke + lwt"))
plain <- fit(list(data = "birthwt", formula = "low ~ factor(race) + smoke + lwt"))
grid <- emmeans::emmeans(crossed, ~ age | wc, at = list(age = c(30, 45, 60), inc = 20, k5 = 0))

jsonlite::write_json(list(
  marginal = marginal,
  odds = list(
    age = contrast_at(crossed, "age", list(age = c(40, 45), wc = "yes")),
    wc = contrast_at(crossed, "wc", list(age = 40)),
    inc = contrast_at(crossed, "inc", list(inc = c(20, 30))),
    race = contrast_at(cells, "race", list(smoke = TRUE))
  ),
  curve = unname(as.matrix(summary(grid, type = "response")[c("prob", "SE", "asymp.LCL", "asymp.UCL")])),
  plain = list(
    names = names(coef(plain)), table = unname(coef(summary(plain))),
    profile = unname(confint(profile(plain, del = 0.02, maxsteps = 200))),
    wald = unname(confint.default(plain, level = 0.9)),
    lr = sapply(seq_along(coef(plain)), function(j) {
      less <- glm.fit(model.matrix(plain)[, -j], plain$y, family = binomial(), control = list(epsilon = 1e-14))
      pchisq(less$deviance - plain$deviance, 1, lower.tail = FALSE)
    }),
    drop1 = drop1(plain, test = "LRT")[-1, "Pr(>Chi)"],
    glance = with(plain, c(null.deviance, df.null, logLik(plain), aic, BIC(plain), deviance, df.residual, nobs(plain)))
  )
), "effects.json", digits = I(10), auto_unbox = TRUE)
