# Writes expected.json: seeded simulated rows, and R's fits of them.
#   Rscript tests/models/regression/oracle/expected.R
# Needs MASS, ordinal, glmnet, sandwich and jsonlite.
suppressMessages({library(MASS); library(splines); library(sandwich); library(glmnet)})
set.seed(1)
n <- 160
d <- data.frame(
  x = round(rnorm(n), 3), z = round(runif(n, 1, 9), 2), g = sample(c("a", "b", "c"), n, TRUE),
  big = round(5e6 + 1e5 * rnorm(n)), tiny = round(rnorm(n), 3) * 1e-7, site = sample(25, n, TRUE),
  w = round(runif(n, 0.5, 2), 2), days = sample(9, n, TRUE), n = sample(12, n, TRUE)
)
signal <- with(d, 0.7 * x + 0.5 * (g == "b") + (big - 5e6) / 3e5 + sin(z) / 2)
d$y <- round(100 * (signal + rnorm(n)), 1)
d$event <- as.integer(signal + rnorm(n) > 0.3)
d$dead <- rbinom(n, d$n, plogis(signal + rnorm(n, sd = 0.4)))
d$count <- rnbinom(n, mu = d$days * exp(signal / 2), size = 1.5)
d$steady <- rbinom(n, 6, plogis(signal / 3))  # varies less than a Poisson count
d$rating <- c(1, 2, 5, 10)[findInterval(signal + rlogis(n), c(-1, 0.3, 1.6)) + 1]
d$kind <- c("p", "q", "r")[max.col(outer(signal, c(0, 1, -1)) + matrix(rlogis(3 * n), n))]
d$x[c(3, 50)] <- NA
d$g[7] <- NA
new <- data.frame(x = c(-1, 0.5, 4), z = c(0.5, 5, 11), g = c("a", "b", "c"), big = 5.1e6,
                  tiny = 1e-7, days = c(1, 2, 30))
tight <- glm.control(epsilon = 1e-13, maxit = 200)
cases <- list()

add <- function(name, request, ...) cases[[name]] <<- list(request = request, ...)

# Everything that lm, glm and glm.nb fits share.
add_fit <- function(name, request, model, ...) {
  used <- d[rownames(model.frame(model)), ]
  table <- unname(coef(summary(model)))
  link <- if (inherits(model, "glm")) family(model)$linkinv else identity
  at <- predict(model, new, se.fit = TRUE)
  t_test <- colnames(coef(summary(model)))[3] == "t value"
  margin <- at$se.fit * if (t_test) qt(0.975, df.residual(model)) else qnorm(0.975)
  errors <- function(covariance) unname(sqrt(diag(covariance)))
  add(name, request,
    coefficients = list(estimate = table[, 1], std_error = table[, 2], p_value = table[, 4]),
    covariance = unname(vcov(model)),
    figures = list(n = nrow(used), df_residual = df.residual(model), deviance = deviance(model),
                   log_likelihood = c(logLik(model)), aic = AIC(model), bic = BIC(model), ...),
    robust = list(HC0 = errors(vcovHC(model, "HC0")), HC1 = errors(vcovHC(model, "HC1")),
                  HC3 = errors(vcovHC(model, "HC3"))),
    clustered = errors(vcovCL(model, used$site)),
    influence = list(cooks_distance = max(cooks.distance(model)), leverage = max(hatvalues(model))),
    predictions = lapply(list(value = at$fit, ci_low = at$fit - margin, ci_high = at$fit + margin),
                         function(eta) unname(link(eta)))
  )
}

for (formula in c("y ~ ns(z, 4) + x", "y ~ ns(log(z), 1) + g + ns(big, 3):x",
                  "log(count + 1) ~ I(x/z) + sqrt(z + 1) + I((z - 5) * (z > 5)) + exp(-x^2)")) {
  add_fit(formula, list(formula = formula), lm(as.formula(formula), d))
}

add_glm <- function(name, request, model, ...) {
  add_fit(name, request, model, null_deviance = model$null.deviance, ...)
}
right <- "x + g + big + tiny"
formula_of <- function(left, more = "") paste(left, "~", right, more)
rate <- formula_of("count", "+ offset(log(days/7))")
probit <- binomial("probit")
grouped <- formula_of("cbind(dead, n - dead)")

add_glm("probit", list(formula = formula_of("event"), family = "binomial", link = "probit"),
        glm(formula_of("event"), probit, d, control = tight))
add_glm("trials", list(formula = formula_of("dead"), family = "binomial", trials = "n"),
        glm(grouped, binomial, d, control = tight))
add_glm("weighted probit of cbind",
        list(formula = grouped, family = "binomial", link = "probit", weights = "days"),
        glm(grouped, probit, d, weights = days, control = tight))
model <- glm(rate, quasipoisson, d, weights = w, control = tight)
add_glm("quasi-Poisson", list(formula = rate, family = "quasi_poisson", weights = "w"), model,
        dispersion = summary(model)$dispersion)
negative_binomial <- function(formula, data = d) glm.nb(formula, data, control = tight)
model <- negative_binomial(rate)
add_glm("negative binomial", list(formula = rate, family = "negative_binomial"), model,
        theta = model$theta, theta_std_error = model$SE.theta)
model <- glm.nb(count ~ ns(z, 3), d, weights = w, control = tight)
add_glm("weighted negative binomial",
        list(formula = "count ~ ns(z, 3)", family = "negative_binomial", weights = "w"), model,
        theta = model$theta)

# clm and polr converge poorly on badly scaled columns, so these fits leave them out.
complete <- transform(na.omit(d), rating = ordered(rating))
ordinal_fit <- function(formula, ...) {
  ordinal::clm(as.formula(formula), data = complete, gradTol = 1e-10, ...)
}
ordinal <- list()
for (link in c("logit", "probit")) {
  model <- ordinal_fit("rating ~ x + g + z", link = link)
  polr_fit <- polr(rating ~ x + g + z, complete, Hess = TRUE, control = list(reltol = 1e-15),
                   method = if (link == "logit") "logistic" else link)
  order <- c(4:7, 1:3)  # clm lists the thresholds first
  at <- predict(model, new, interval = TRUE, se.fit = TRUE)
  likeliest <- cbind(1:3, max.col(at$fit))
  ordinal[[link]] <- list(
    estimate = unname(coef(model)[order]), std_error = unname(sqrt(diag(vcov(model)))[order]),
    polr = unname(c(coef(polr_fit), polr_fit$zeta)), aic = AIC(model), bic = BIC(model),
    HC0 = unname(sqrt(diag(sandwich(polr_fit)))),
    clustered = unname(sqrt(diag(vcovCL(polr_fit, complete$site, type = "HC0")))),
    probs = unname(at$fit), ci_low = at$lwr[likeliest], ci_high = at$upr[likeliest],
    likelihood_ratio = 2 * c(logLik(model) - logLik(ordinal_fit("rating ~ 1", link = link)))
  )
}

# glmnet divides the deviance by 2n, so its λ is ours over twice the sum of the weights.
penalized <- list()
columns <- model.matrix(~ x + g + big + tiny + z, complete)[, -1]
responses <- c(gaussian = "y", binomial = "event", poisson = "count", multinomial = "kind")
for (family in names(responses)) for (alpha in c(1, 0.3)) for (weighted in c(FALSE, TRUE)) {
  weights <- if (weighted) complete$w else rep(1, nrow(complete))
  strength <- if (family == "gaussian") 2500 else if (family == "poisson") 90 else 9
  offset <- if (family == "poisson") log(complete$days)
  model <- glmnet(columns, complete[[responses[family]]], family, weights, offset, alpha,
                  lambda = strength / (2 * sum(weights)) * c(8, 4, 2, 1), thresh = 1e-18, maxit = 1e7)
  estimate <- coef(model)
  estimate <- if (is.list(estimate)) {
    c(estimate$q[, 4] - estimate$p[, 4], estimate$r[, 4] - estimate$p[, 4])
  } else estimate[, 4]
  penalty <- if (alpha == 1) list(type = "lasso") else list(type = "elastic_net", l1_ratio = alpha)
  request <- list(formula = paste(responses[family], "~ x + g + big + tiny + z"), family = family,
                  penalty = c(penalty, lambda = strength))
  if (weighted) request$weights <- "w"
  if (family == "poisson") request$exposure <- "days"
  penalized[[paste(family, alpha, weighted)]] <- list(request = request, estimate = unname(estimate))
}

nested <- c("count ~ x", "count ~ x + g + z")
quasi <- lapply(nested, glm, quasipoisson, complete, control = tight)
likelihoods <- sapply(nested, function(formula) logLik(negative_binomial(formula, complete)))
null <- logLik(negative_binomial("count ~ 1", complete))
comparisons <- list(
  formulas = nested, quasi_poisson = anova(quasi[[1]], quasi[[2]], test = "F")$F[2],
  negative_binomial = 2 * diff(unname(likelihoods)), against_null = 2 * c(likelihoods[[2]] - null)
)

script <- sub("--file=", "", grep("--file=", commandArgs(), value = TRUE))
jsonlite::write_json(
  list(rows = d, new_rows = new, fits = cases, ordinal = ordinal, penalized = penalized,
       comparisons = comparisons),
  file.path(dirname(script), "expected.json"),
  dataframe = "columns", auto_unbox = TRUE, digits = I(12), na = "null"
)
