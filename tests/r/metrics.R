# Writes metrics.json: Rscript tests/r/metrics.R, from the project's root.
suppressMessages({library(caret); library(pROC); library(rms); library(MASS); library(jsonlite)})

model <- glm(type ~ glu + bmi + ped + age, binomial, Pima.tr)
p <- unname(predict(model, Pima.te, type = "response"))
y <- Pima.te$type

confusion <- function(predicted, actual, positive) {
  found <- confusionMatrix(factor(predicted, levels(actual)), actual, positive = positive)
  c(as.list(c(found$overall, found$byClass)), list(
    mcc = cor(predicted == positive, actual == positive),
    printed = capture.output(print(found))
  ))
}

curve <- function(actual, score) roc(actual, score, direction = "<", quiet = TRUE)

ranking <- function(actual, score) {
  found <- curve(actual, score)
  best <- function(...) as.list(coords(found, "best", ret = c("sensitivity", "specificity"), ...))
  list(
    auc = as.numeric(found$auc), se = sqrt(var(found)), ci90 = ci.auc(found, 0.9)[c(1, 3)],
    tpr = rev(found$sensitivities), fpr = rev(1 - found$specificities),
    ks = unname(suppressWarnings(ks.test(found$cases, found$controls))$statistic),
    youden = best(), cost5 = best(best.weights = c(5, mean(actual == "Yes")))
  )
}

paired <- function(actual, first, second) {
  found <- roc.test(curve(actual, first), curve(actual, second), method = "delong")
  list(z = unname(found$statistic), p = found$p.value, ci = as.numeric(found$conf.int))
}

scores <- function(event, p) {
  list(
    auc = as.numeric(curve(event, p)$auc), brier = mean((event - p)^2),
    log_loss = -mean(dbinom(event, 1, p, log = TRUE)), accuracy = mean((p >= 0.5) == event)
  )
}

# Each row of esoph, once for each of its people.
cancer <- glm(cbind(ncases, ncontrols) ~ factor(agegp, ordered = FALSE), binomial, esoph)
people <- c(esoph$ncases, esoph$ncontrols)
probit <- glm(type ~ glu + offset(bmi / 20), binomial("probit"), Pima.tr)
biopsies <- glm(class ~ V1 + V6, binomial, biopsy[1:400, ])
later <- na.omit(biopsy[401:699, ])

# Knots are quantiles of the training rows, so a plan learnt on all rows would give other answers.
fold <- (seq_len(nrow(Pima.te)) - 1) %% 4
held_out <- unsplit(lapply(0:3, function(k) {
  fit <- glm(type ~ splines::ns(glu, df = 3) + bmi, binomial, Pima.te[fold != k, ])
  predict(fit, Pima.te[fold == k, ], type = "response")
}), fold)

event <- as.numeric(y == "Yes")
bin <- 5 - ceiling(rank(-p) / 83)
called <- ifelse(p >= 0.5, "Yes", "No")
answers <- list(
  p = p,
  confusion = list(Yes = confusion(called, y, "Yes"), No = confusion(called, y, "No")),
  ranking = list(p = ranking(y, p), npreg = ranking(y, Pima.te$npreg)),
  paired = paired(y, p, Pima.te$glu),
  val_prob = as.list(val.prob(p, event, pl = FALSE)[c("Intercept", "Slope", "Brier", "Dxy")]),
  in_the_large = unname(coef(glm(event ~ offset(qlogis(p)), binomial))),
  bins = list(
    predicted = as.numeric(tapply(p, bin, mean)),
    wilson = unname(binconf(as.numeric(tapply(event, bin, sum)), rep(83, 4)))
  ),
  pima = scores(event, p),
  esoph = scores(rep(rep(1:0, each = 88), people), rep(rep(fitted(cancer), 2), people)),
  probit = scores(event, predict(probit, Pima.te, type = "response")),
  biopsy = scores(as.numeric(later$class == "malignant"), predict(biopsies, later, type = "response")),
  held_out = unname(held_out),
  folds = lapply(0:3, function(k) scores(event[fold == k], held_out[fold == k])),
  oversampled = unname(coef(glm(type ~ glu + offset(rep(log(4), 200)), binomial, Pima.tr)))
)
write_json(answers, "tests/r/metrics.json", auto_unbox = TRUE, digits = NA)
