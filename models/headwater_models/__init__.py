"""The mathematics of Headwater. It knows no HTTP, SQL or job engine."""
