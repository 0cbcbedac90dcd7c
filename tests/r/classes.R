# R's multinomial and ordinal fits, converged far beyond their default tolerances.
# Run in this folder: Rscript classes.R
library(jsonlite)
library(MASS)
library(nnet)
library(ordinal)

answer <- function(coef, vcov, log_likelihood, probabilities) list(
  names = names(coef), coef = unname(coef), se = unname(sqrt(diag(vcov))),
  log_likelihood = as.numeric(log_likelihood), probabilities = unname(probabilities[1:5, ])
)

multinomial <- function(fit) {
  covariance <- vcov(fit)
  answer(setNames(c(t(coef(fit))), rownames(covariance)), covariance, logLik(fit), fitted(fit))
}

# clm lists the thresholds first, and polr last.
cumulative <- function(fit, data) {
  order <- c(names(fit$beta), names(fit$alpha))
  data[[all.vars(formula(fit))[1]]] <- NULL
  answer(coef(fit)[order], vcov(fit)[order, order], logLik(fit), predict(fit, data)$fit)
}

women <- carData::Womenlf
women$partic <- relevel(women$partic, "not.work")
beps <- carData::BEPS
wvs <- carData::WVS
wine$temp <- factor(wine$temp, c("cold", "warm"))
housing$Infl <- factor(as.character(housing$Infl))
housing$Type <- factor(as.character(housing$Type))
housing$Cont <- factor(as.character(housing$Cont))
tight <- clm.control(gradTol = 1e-10, relTol = 1e-12)

answers <- list(
  women = multinomial(multinom(partic ~ hincome * children + region, women, reltol = 1e-15,
                               maxit = 5000, Hess = TRUE, trace = FALSE)),
  vote = multinomial(multinom(vote ~ poly(age, 2) + gender + Europe * political.knowledge, beps,
                              reltol = 1e-15, maxit = 5000, Hess = TRUE, trace = FALSE)),
  housing = multinomial(multinom(factor(as.character(Sat)) ~ Infl + Type + Cont, housing, weights = Freq,
                                 reltol = 1e-15, maxit = 5000, Hess = TRUE, trace = FALSE)),
  ordinal_housing = cumulative(clm(Sat ~ Infl + Type + Cont, data = housing, weights = Freq,
                                   control = tight), housing),
  polr_housing = unname(with(polr(Sat ~ Infl + Type + Cont, housing, weights = Freq,
                                  control = list(reltol = 1e-15)), c(coefficients, zeta)))
)
for (link in c("logit", "probit", "cloglog")) {
  answers[[paste0("wine_", link)]] <- cumulative(
    clm(rating ~ temp * contact, data = wine, link = link, control = tight), wine)
  answers[[paste0("poverty_", link)]] <- cumulative(
    clm(poverty ~ religion + degree + country + age + gender, data = wvs, link = link,
        control = tight), wvs)
}

# orm models P(Y >= y), so its slopes are polr's.
many <- rms::orm(medv ~ rm + lstat + ptratio, data = Boston, eps = 1e-9)
slopes <- c("rm", "lstat", "ptratio")
answers$boston <- list(
  coef = unname(coef(many)[slopes]), thresholds = -unname(head(coef(many), -3)),
  se = unname(sqrt(diag(as.matrix(vcov(many)))[slopes])), deviance = unname(tail(many$deviance, 1))
)
answers$wine <- wine[c("rating", "temp", "contact")]
write_json(answers, "classes.json", digits = NA, auto_unbox = TRUE)
