# R's answers for tests/test_predict.py. Run from this folder.
library(splines)

data <- carData::Chile[1:900, ]
data$yes <- data$vote == "Y"
data <- data[complete.cases(data), ]
for (name in c("region", "sex", "education")) data[[name]] <- as.character(data[[name]])
new <- data[seq(1, nrow(data), by = 97), ]

cases <- list(
  c("yes ~ age + sex + education + log(income)", "logit"),
  c("yes ~ 0 + education:sex + statusquo:education:sex", "probit"),
  c("yes ~ poly(age, 2)*education + scale(income)", "cloglog"),
  c("yes ~ education*ns(age, df = 3) + offset(statusquo/2)", "logit"),
  c("yes ~ sex:poly(age, 2):education + cut(statusquo, c(-3, 0, 3))", "logit"),
  c("yes ~ C(factor(education), contr.sum)*age + I(sex == 'M' & age > 40)", "logit")
)
answers <- lapply(cases, function(case) {
  control <- glm.control(epsilon = 1e-14, maxit = 100)
  fit <- glm(as.formula(case[1]), binomial(case[2]), data, control = control)
  link <- predict(fit, new, se.fit = TRUE)
  response <- predict(fit, new, type = "response", se.fit = TRUE)
  limit <- function(sign) family(fit)$linkinv(link$fit + sign * qnorm(0.95) * link$se.fit)
  list(
    formula = case[1], link = case[2],
    on_link = unname(cbind(link$fit, link$se.fit)),
    on_response = unname(cbind(response$fit, response$se.fit, limit(-1), limit(1)))
  )
})
jsonlite::write_json(answers, "predict.json", digits = I(10), auto_unbox = TRUE)
