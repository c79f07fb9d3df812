"""The systems that Headwater is compared with, each in an environment of its own."""
