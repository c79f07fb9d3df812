"""Mixed models, after Bates, Mächler, Bolker and Walker (2015).

The linear predictor is Xβ + ZΛu, where u is standard normal and Λ repeats one small root for each
level of a grouping. With weights W, everything follows from A = ΛᵀZᵀWZΛ + I.
"""
