# Predictions of the models in tests/models/v2/families, for a few of their training rows.
# Run in this folder: Rscript saved.R
library(jsonlite)
library(survival)

births <- MASS::birthwt
cases <- function(data, rows, predictions) list(rows = data[rows, ], predictions = unname(predictions))
rows <- c(1, 2, 100, 189)

multinomial <- nnet::multinom(race ~ lwt + smoke, births, reltol = 1e-15, maxit = 1000, trace = FALSE)
ordinal <- MASS::polr(factor(pmin(ftv, 2)) ~ age + smoke, births, control = list(reltol = 1e-15))
conditional <- clogit(case ~ spontaneous + induced + strata(stratum), infert, eps = 1e-12, toler.chol = 1e-13)
absorbed <- glm(low ~ lwt + smoke + factor(race), binomial, births, epsilon = 1e-14)
mixed <- lme4::glmer(cbind(incidence, size - incidence) ~ period + (1 | herd), lme4::cbpp, binomial, nAGQ = 9,
                     control = lme4::glmerControl("bobyqa", tolPwrss = 1e-13, optCtrl = list(rhoend = 1e-10)))

sets <- which(infert$stratum %in% c(1, 40))
odds <- exp(predict(conditional, type = "lp")[sets])
herds <- as.data.frame(lapply(lme4::cbpp, function(x) as.numeric(as.character(x))))
write_json(list(
  multinomial = cases(births[c("lwt", "smoke")], rows, fitted(multinomial)[rows, ]),
  ordinal = cases(births[c("age", "smoke")], rows, fitted(ordinal)[rows, ]),
  conditional = cases(infert[c("spontaneous", "induced", "stratum")], sets, odds / ave(odds, infert$stratum[sets], FUN = sum)),
  absorbed = cases(births[c("lwt", "smoke", "race")], rows, fitted(absorbed)[rows]),
  mixed = cases(herds[c("period", "herd")], c(1, 2, 30, 56), fitted(mixed)[c(1, 2, 30, 56)])
), "saved.json", digits = NA, dataframe = "columns", rownames = FALSE)
