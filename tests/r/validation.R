# Writes validation.json: Rscript tests/r/validation.R, from the project's root.
suppressMessages({library(MASS); library(nnet); library(pROC); library(rms); library(survival)
  library(sandwich); library(splines); library(jsonlite)})

figures <- function(p, y) {
  truth <- outer(as.integer(y), seq_len(ncol(p)), "==")
  counts <- table(factor(max.col(p, "first"), seq_len(ncol(p))), y)
  chance <- sum(rowSums(counts) * colSums(counts)) / length(y)^2
  accuracy <- sum(diag(counts)) / length(y)
  list(
    log_loss = -mean(log(rowSums(p * truth))), brier_score = mean(rowSums((p - truth)^2)),
    accuracy = accuracy, kappa = (accuracy - chance) / (1 - chance),
    sensitivity = unname(diag(counts) / colSums(counts)),
    auc = sapply(seq_len(ncol(p)), function(k) {
      as.numeric(roc(truth[, k], p[, k], direction = "<", quiet = TRUE)$auc)
    })
  )
}

people <- housing[rep(seq_len(nrow(housing)), housing$Freq), ]
unordered <- multinom(Sat ~ Infl + Type + Cont, people, trace = FALSE, reltol = 1e-15, maxit = 1000)
ordered <- polr(Sat ~ Infl + Type + Cont, people, control = list(reltol = 1e-15))

# Calibration on the test rows: the line's intervals, also under sampling weights, and the curve.
model <- glm(type ~ glu + bmi + ped + age, binomial, Pima.tr)
test <- data.frame(y = Pima.te$type, eta = predict(model, Pima.te), w = Pima.te$age / 7)
tight <- list(epsilon = 1e-14)
line <- glm(y ~ eta, binomial, test, control = tight)
weighted <- glm(y ~ eta, quasibinomial, test, weights = w, control = tight)
knots <- quantile(test$eta, c(0.05, 0.35, 0.65, 0.95), type = 1)
smooth <- glm(y ~ rcs(eta, knots), binomial, test, control = tight)
ends <- predict(smooth, data.frame(eta = range(test$eta)), se.fit = TRUE)

set.seed(1)
optimism <- function(formula) {
  found <- rms::validate(lrm(formula, Pima.tr, x = TRUE, y = TRUE), B = 4000)
  found["Dxy", ] <- found["Dxy", ] / 2
  found["Dxy", "index.orig"] <- found["Dxy", "index.orig"] + 0.5
  rows <- c("Dxy", "B", "Slope", "Intercept")
  list(apparent = unname(found[rows, "index.orig"]), optimism = unname(found[rows, "optimism"]))
}

write_json(list(
  multinomial = figures(fitted(unordered), people$Sat),
  ordinal = c(figures(fitted(ordered), people$Sat), list(
    concordance = concordance(as.integer(people$Sat) ~ round(ordered$lp, 9))$concordance
  )),
  line = unname(confint.default(line)),
  in_the_large = c(confint.default(glm(y ~ offset(eta), binomial, test, control = tight))),
  weighted_slope = coef(weighted)[[2]] + qnorm(c(0.025, 0.975)) * sqrt(sandwich(weighted)[2, 2]),
  smooth = unname(plogis(ends$fit + outer(ends$se.fit, qnorm(c(0.5, 0.025, 0.975))))),
  validate = optimism(type ~ npreg + glu + bp + skin + bmi + ped + age)
), "tests/r/validation.json", digits = NA, auto_unbox = TRUE)
