# Simulates designs, fits them with lme4 and lmerTest, and writes the data and results to lme4.json.
#
#   Rscript tests/models/regression/mixed/lme4.R

suppressMessages(library(lmerTest))

# `options` holds the request's fields, other than the formula.
fit_model <- function(data, formula, options = list()) {
  call <- list(as.formula(formula), data)
  if (!is.null(options$weights)) call$weights <- data[[options$weights]]
  if (is.null(options$family)) return(do.call(lmer, c(call, REML = !isFALSE(options$reml))))
  family <- if (is.null(options$link)) get(options$family)() else binomial(options$link)
  control <- glmerControl("bobyqa", tolPwrss = 1e-11)
  do.call(glmer, c(call, list(family = family, control = control)))
}

describe <- function(data, formula, options = list()) {
  fit <- suppressWarnings(suppressMessages(fit_model(data, formula, options)))
  table <- suppressWarnings(coef(summary(fit)))
  parts <- subset(as.data.frame(VarCorr(fit)), grp != "Residual")
  effects <- as.data.frame(ranef(fit))
  result <- list(
    formula = formula, options = options, n = nobs(fit), singular = isSingular(fit),
    log_likelihood = c(logLik(fit)), aic = AIC(fit), bic = BIC(fit),
    estimates = I(unname(table[, 1])), std_errors = I(unname(table[, 2])),
    sds = I(parts$sdcor[is.na(parts$var2)]), correlations = I(parts$sdcor[!is.na(parts$var2)]),
    effects = I(effects$condval), effect_errors = I(effects$condsd),
    fitted = I(unname(head(fitted(fit), 10)))
  )
  if (isGLMM(fit)) return(result)
  tests <- anova(fit, type = 2)
  c(result, list(
    residual_sd = sigma(fit), df = I(unname(table[, "df"])),
    term_f = I(tests$`F value`), term_df = I(tests$DenDF)
  ))
}

# Subjects read items. Rows are lost at random, more of them for some subjects.
simulate_reading <- function(subjects, items) {
  data <- expand.grid(subject = seq_len(subjects), item = paste0("i", 10 + seq_len(items)))
  rows <- nrow(data)
  by <- function(group, sd) rnorm(max(as.integer(group)), sd = sd)[as.integer(group)]
  data$x <- round(rnorm(rows), 2)
  data$f <- sample(c("a", "b", "c"), rows, TRUE)
  data$team <- paste0("t", (data$subject - 1) %/% 3)
  data$w <- round(runif(rows, 0.5, 3), 1)
  data$h <- ifelse(data$w > 1.5, "on", "off")
  signal <- with(data, {
    own <- by(subject, 0.7)
    own + by(item, 0.5) + by(factor(team), 0.7) + x * (0.4 + 0.3 * own + by(subject, 0.4)) +
      (f == "b") * (0.5 + by(subject, 0.7)) + (f == "c") * (0.2 * x + by(subject, 0.7))
  })
  data$y <- round(10 + signal + rnorm(rows, sd = 0.6), 2)
  data$noise <- round(rnorm(rows), 2)
  data$event <- rbinom(rows, 1, plogis(signal))
  data$hits <- rbinom(rows, 8, plogis(signal))
  data$misses <- 8 - data$hits
  data$count <- rpois(rows, data$w * exp(0.6 * signal + 0.5))
  data$y[sample(rows, 5)] <- NA
  data[runif(rows) < 0.4 + 0.6 * data$subject / subjects, ]
}

compare <- function(data, formulas) {
  fits <- lapply(formulas, function(formula) suppressMessages(fit_model(data, formula)))
  table <- suppressMessages(anova(fits[[1]], fits[[2]], fits[[3]]))
  list(
    formulas = formulas, log_likelihoods = table$logLik, aics = table$AIC,
    parameters = table$npar, p_values = table$`Pr(>Chisq)`[-1]
  )
}

if (sys.nframe() == 0) {
  set.seed(16)
  data <- simulate_reading(24, 20)
  binary <- list(family = "binomial")
  fits <- list(
    intercept = describe(data, "y ~ x + f + (1 | subject)"),
    ml = describe(data, "y ~ x + (1 + x | subject)", list(reml = FALSE)),
    uncorrelated = describe(data, "y ~ x + (x || subject) + (1 | item)"),
    nested = describe(data, "y ~ x + (1 | team/subject)"),
    maximal = describe(data, "y ~ x + f * h + (1 + x + f | subject) + (1 + x | item)"),
    weighted = describe(data, "y ~ x + (1 | subject) + (1 | item)", list(weights = "w")),
    no_intercept = describe(data, "y ~ 0 + f + (0 + f | subject)"),
    singular = describe(data, "noise ~ x + (1 + x | team) + (1 | item)"),
    logit = describe(data, "event ~ x + f + (1 | subject) + (1 | item)", binary),
    probit = describe(data, "event ~ x + (1 | subject) + (1 | item)", c(binary, link = "probit")),
    trials = describe(data, "cbind(hits, misses) ~ x + (1 + x | subject) + (1 | item)", binary),
    poisson = describe(
      data, "count ~ x + (1 | subject) + (1 | subject:item) + offset(log(w))",
      list(family = "poisson")
    )
  )
  comparison <- compare(data, c(
    "y ~ x + (1 | subject)", "y ~ x + f + (1 | subject)", "y ~ x + f + (1 + x | subject)"
  ))
  script <- sub("--file=", "", grep("--file=", commandArgs(), value = TRUE))
  jsonlite::write_json(
    list(data = as.list(data), fits = fits, comparison = comparison),
    file.path(dirname(script), "lme4.json"), auto_unbox = TRUE, digits = I(9), na = "null"
  )
}
