# Writes expected.json: emmeans' means and contrasts for the rows of ../oracle/expected.json.
#   Rscript tests/models/regression/effects/expected.R
# Needs emmeans, lmerTest, MASS, ordinal, sandwich and jsonlite.
suppressMessages({library(emmeans); library(lmerTest); library(splines); library(sandwich)})
emm_options(lmer.df = "satterthwaite", msg.interaction = FALSE, msg.nesting = FALSE)
d <- as.data.frame(jsonlite::fromJSON("tests/models/regression/oracle/expected.json")$rows)
set.seed(2)
added <- data.frame(h = sample(c("p", "q", "r", "s"), nrow(d), TRUE, 4:1), flag = rbinom(nrow(d), 1, 0.3))
added$holed <- ifelse(d$g %in% "c" & added$h == "s", "p", added$h)  # c with s never occurs
added$time <- round(d$y + 90 * rnorm(25)[d$site] + 40 * rnorm(25)[d$site] * replace(d$x, is.na(d$x), 0), 1)
added$hits <- rbinom(nrow(d), d$n, plogis(rnorm(25)[d$site] + d$z / 5 - 1))
d <- cbind(d, added)
tight <- glm.control(epsilon = 1e-13, maxit = 200)
cases <- list()

figures <- function(grid, ...) {
  table <- summary(grid, infer = TRUE, ...)
  pick <- function(pattern) table[[grep(pattern, names(table))[1]]]
  list(estimate = table[[attr(table, "estName")]], std_error = table$SE, df = table$df,
       ci_low = pick("lower.CL|LCL"), ci_high = pick("upper.CL|UCL"),
       statistic = pick("^[tz].ratio"), p_value = table$p.value)
}
add <- function(name, fit, request, expected, tolerance) {
  cases[[name]] <<- list(fit = fit, request = request, expected = expected, tolerance = tolerance)
}
# Means and contrasts, on the link scale and, if `back`, on the response's.
both <- function(name, fit, model, request, ..., back = FALSE, tolerance = 2e-6, adjust = "tukey") {
  grid <- emmeans(model, request$variable, by = request$by, at = request$at, ...)
  case <- function(kind, expected, ...) {
    options <- list(kind = kind, ...)
    add(paste(name, paste(options, collapse = " ")), fit, c(request, options), expected, tolerance)
  }
  case("means", figures(grid))
  for (method in adjust) case("contrasts", figures(pairs(grid), adjust = method), adjust = method)
  if (back) {
    case("means", figures(grid, type = "response"), scale = "response")
    case("contrasts", figures(pairs(regrid(grid))), scale = "response")
  }
}
linear <- function(name, formula, request, ...) {
  both(name, list(formula = formula), do.call(lm, list(as.formula(formula), d)), request, ...)
}
of_g <- list(variable = "g")

# emmeans drops the small entries of a row that holds millions, so R's model has `big` rescaled.
both("additive", list(formula = "y ~ g + h + x + big"), lm(y ~ g + h + x + I(big / 1e6), d),
     list(variable = "h"), adjust = c("tukey", "holm", "bonferroni", "none"))
linear("by", "y ~ g * h + x", list(variable = "h", by = "g"), adjust = c("tukey", "holm"))
linear("cells", "y ~ g * h + x", list(variable = c("g", "h")))
linear("transforms", "y ~ g * log(z) + ns(big, 3) + I(x^2) + I(x/z)", of_g)
linear("two values", "y ~ g * flag * x", of_g)
linear("at", "y ~ g * ns(z, 3) + h", list(variable = "z", by = "g", at = list(z = c(2, 5, 8), h = c("p", "s"))))
linear("no intercept", "y ~ 0 + g + g:x", of_g)
linear("empty cell", "y ~ g * holed", of_g, adjust = "none")
linear("empty cell by", "y ~ g * holed", list(variable = "holed", by = "g"), adjust = c("tukey", "holm"))
linear("log response", "log(z) ~ g + x", of_g, back = TRUE)
linear("shifted log", "log(count + 1) ~ g + x", of_g, back = TRUE)
linear("root", "sqrt(z) ~ g + x", of_g, back = TRUE)
both("weights", list(formula = "y ~ g * x", weights = "w"), lm(y ~ g * x, d, weights = w), of_g)
both("counts", list(formula = "y ~ g * x", counts = "n"), lm(y ~ g * x, d[rep(seq_len(nrow(d)), d$n), ]), of_g)
model <- lm(y ~ g * x, d)
both("robust", list(formula = "y ~ g * x", standard_errors = "HC3"), model, of_g, vcov. = vcovHC(model))
both("clustered", list(formula = "y ~ g * x", cluster = "site"), model, of_g,
     vcov. = vcovCL(model, ~site), df = 24)

for (link in c("logit", "probit")) {
  both(link, list(formula = "event ~ g * x + h", family = "binomial", link = link),
       glm(event ~ g * x + h, binomial(link), d, control = tight), of_g, back = TRUE)
}
both("trials", list(formula = "dead ~ g + z", family = "binomial", trials = "n"),
     glm(cbind(dead, n - dead) ~ g + z, binomial, d, control = tight), of_g, back = TRUE)
formula <- "count ~ g + h + x + offset(log(days))"
both("offset", list(formula = formula, family = "poisson"),
     glm(as.formula(formula), poisson, d, control = tight), of_g, back = TRUE)
model <- glm(as.formula(formula), quasipoisson, d, control = tight)
both("quasi", list(formula = formula, family = "quasi_poisson"), model, of_g, df = df.residual(model))
both("negative binomial", list(formula = formula, family = "negative_binomial"),
     MASS::glm.nb(as.formula(formula), d, control = tight), of_g, back = TRUE)

d$rated <- ordered(d$rating)
model <- ordinal::clm(rated ~ g * x + h, data = d)
fit <- list(formula = "rating ~ g * x + h", family = "ordinal")
both("ordinal", fit, model, of_g)
grid <- emmeans(model, ~ g | rated, mode = "prob")
add("ordinal classes", fit, c(of_g, kind = "means", scale = "response"), figures(grid), 2e-6)
add("ordinal class contrasts", fit, c(of_g, kind = "contrasts", scale = "response"), figures(pairs(grid)), 2e-6)

formula <- "time ~ g * x + h + (1 + x | site)"
both("mixed", list(formula = formula), lmer(as.formula(formula), d), of_g, tolerance = 2e-3)
both("mixed binomial", list(formula = "hits ~ g + z + (1 | site)", family = "binomial", trials = "n"),
     glmer(cbind(hits, n - hits) ~ g + z + (1 | site), d, binomial), of_g, back = TRUE, tolerance = 5e-3)

jsonlite::write_json(list(added = as.list(added), cases = cases), "tests/models/regression/effects/expected.json",
                     auto_unbox = TRUE, digits = I(10), na = "null")
