# R's answers for tests/test_undetermined.py. Run from this folder.
# Each case leaves one cell of sex and education out of the training rows.
data <- carData::Chile[1:900, ]
data <- data[complete.cases(data), ]
data$yes <- data$vote == "Y"
for (name in c("sex", "education", "region")) data[[name]] <- as.character(data[[name]])
new <- expand.grid(sex = c("F", "M"), education = c("P", "PS", "S"), stringsAsFactors = FALSE)
new$age <- 40

cases <- list(
  c("yes ~ sex*education + age", "M S"), c("yes ~ sex*education + age", "F P"),
  c("yes ~ sex*education*age", "F PS"), c("yes ~ 0 + sex:education", "M PS"),
  c("yes ~ C(factor(education), contr.sum)*sex + age", "M S")
)
answers <- lapply(cases, function(case) {
  train <- data[paste(data$sex, data$education) != case[2], ]
  fit <- glm(as.formula(case[1]), binomial, train, control = glm.control(epsilon = 1e-9))
  found <- suppressWarnings(predict(fit, new, se.fit = TRUE))
  list(formula = case[1], empty = case[2], link = unname(found$fit), se = unname(found$se.fit))
})
jsonlite::write_json(answers, "undetermined.json", digits = I(10), auto_unbox = TRUE)
