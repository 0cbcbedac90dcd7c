# Writes weighted.json: Rscript tests/r/weighted.R, from the project's root.
# Typical values and histograms under frequency weights, from the repeated rows.
births <- MASS::birthwt
births$lwt[births$age > 27] <- NA
births$w <- ifelse(births$race == 3, 4, 1) + births$ftv
repeated <- na.omit(births[rep(seq_len(nrow(births)), births$w), ])
model <- glm(low ~ lwt + age + factor(race), binomial, repeated)
held <- list(age = median(repeated$age), race = as.numeric(names(which.max(table(repeated$race)))))
ends <- data.frame(lwt = range(repeated$lwt), held)
answers <- list(
  held = held,
  ends = predict(model, ends, type = "response"),
  quartiles = quantile(repeated$lwt, 1:3 / 4, type = 1, names = FALSE),
  histogram = hist(fitted(model), 0:5 / 5, right = FALSE, plot = FALSE)$counts
)
writeLines(jsonlite::toJSON(answers, digits = NA, auto_unbox = TRUE), "tests/r/weighted.json")
